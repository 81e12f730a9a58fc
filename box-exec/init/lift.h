/* In a user namespace, overlayfs refuses to rename a directory that one of the image's layers has. */
#pragma once

/* Replaces such a directory by an equal one that lies wholly in the upper layer. A failure leaves it as it was. */
void lift_directory(int parent, const char *name);
