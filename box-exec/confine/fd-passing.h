/* Lists of descriptors, as arrays of int, from the keeper to a sandbox's first process over its stream. */
#pragma once

#include "common/base/error.h"

/* A receiver that has gone is no failure here: it has left a report of why. */
bool fds_send(int stream, const GArray *descriptors, GError **error);

GArray *fds_receive(int stream, GError **error);
