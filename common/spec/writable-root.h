/*
 * Where the root is an image's and not read-only, commands are user 0 of the sandbox's user namespace. That is the same
 * user of the host as in any sandbox, and its only capability is to override the modes of its own files.
 */
#pragma once

/* In the scratch directory of such a sandbox. */
#define BOX_ROOT_DIRECTORY "root"
#define BOX_ROOT_CHANGES BOX_ROOT_DIRECTORY "/upper" /* the overlay's upper layer */
/* {image, init, link}: the image's entry in the store, box-init's process id, and box_host_path if there is one. */
#define BOX_ROOT_FACTS "root.json"

/* Inside. apt would otherwise change to a user of its own, and notice that it has not. */
#define BOX_APT_SETTINGS "/etc/apt/apt.conf.d/00box-root"
