/* JSON in frames on a blocking socket, between a keeper and its backend's helper. */
#pragma once

#include "common/spec/frame.h"

#include <jansson.h>

bool message_send(int socket, enum box_frame_type type, const json_t *value);

/* NULL at the end of the stream, or for a malformed frame. */
json_t *message_receive(int socket, enum box_frame_type *type);
