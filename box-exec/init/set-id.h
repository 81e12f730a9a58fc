/*
 * A directory may have the setuid and setgid bits, and a file may not. A filter cannot tell them apart, so a command's
 * chmod with either bit comes to box-init, which opens the target, checks that descriptor, and changes the mode itself.
 * For the root of a writable root, it changes a file's mode too, but leaves those bits out.
 * A command can have only one listener, so this one also takes the calls of box-exec/init/sockets.h and
 * box-exec/init/allocation.h.
 */
#pragma once

#include <stdbool.h>

/* Called once by a confined box-init. Until then the others do nothing. */
bool set_id_start(bool root);

/* Readable when set_id_serve has work; or -1. */
int set_id_fd(void);
void set_id_serve(void);

/* Whether commands will get a listener. Without one, the calls that would come to box-init fail. */
bool set_id_can_listen(void);

/* Called in each new command, before other commands can trace it. After a failure it must not run. */
bool set_id_confine(void);
