/* The root of a namespace sandbox that runs an image: an overlay of the store's layers, or else a flat copy of them. */
#pragma once

#include "box-exec/confine/identity.h"
#include "box-exec/sandbox.h"

/*
 * A tree (box-exec/confine/detached-mount.h) in which the image's files are the identity's; or -1. Root's keeper calls
 * this, and an ordinary user does in a mount namespace of that user's own.
 */
int image_root_open(const struct sandbox *sandbox, const struct identity *identity, GError **error);

/*
 * Called as the sandbox's user. Makes a writable root from that tree, without the image's /dev, /proc, /sys and /tmp.
 * Mounts it on top of / as the working directory, and returns it; or -1. `size` bounds what is written to it.
 *
 * Both functions fail with BOX_BAD_IMAGE where it would help to set the sandbox's `setback` and start again.
 * Unless `changes` is -1, the root is a writable one, and what is written goes to that tree.
 */
int image_root_mount(const struct sandbox *sandbox, int tree, int changes, const char *size, GError **error);
