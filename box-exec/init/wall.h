/*
 * The wall keeps commands off a network that box-init shares and cannot leave, such as a pod's. They keep its loopback
 * (box-exec/init/sockets.h), where box-init listens for the gateway, whose connections it carries as channels.
 */
#pragma once

#include "common/spec/frame.h"

/* Takes a WALL frame, and answers it. It does not return if the wall would not hold. Nothing takes it down again. */
void wall_raise(const struct box_frame *frame, const char *payload);

/* Readable when wall_serve has work; or -1. */
int wall_fd(void);
void wall_serve(void);
