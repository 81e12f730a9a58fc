/* Has a sandbox's programs trust the authority with which the gateway answers for the hosts of secrets. */
#pragma once

#include "box-exec/sandbox.h"
#include "common/spec/launch.h"

/* `authority` is its certificate, in PEM, from the gateway's greeting. The files go in BOX_TRUST_DIRECTORY. */
bool trust_install(const struct sandbox *sandbox, const char *authority, GError **error);

/* Sets the variables that lead there, but for those that the command has been given. */
void trust_prepare(struct box_launch *launch);
