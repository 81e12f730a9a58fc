/*
 * The calls that package managers make as root, and that would fail in a sandbox with a writable root. box-init makes
 * them, or something as good, with no more rights than the command has.
 */
#pragma once

#include "box-exec/init/caller.h"

#include <sys/syscall.h>

/* arm64 has only the later forms. */
#ifndef SYS_open
#define SYS_open SYS_openat
#define SYS_rename SYS_renameat
#endif

/* Answers the call, now or from a child process. Returns false if it is none of these. */
bool as_root_serve(const struct caller *caller);
