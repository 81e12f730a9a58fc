/* What every sandbox that runs the host's own programs is shown of the host, and who it is there. */
#pragma once

#define BOX_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define BOX_NIXOS_PROGRAMS "/run/current-system/sw"

/*
 * Started by root with nobody else to be, a sandbox or its proxy runs as this plus a process id: above the ranges that
 * useradd and systemd hand out, and below 2^31.
 */
#define BOX_FIRST_UNUSED_ID 0x70000000U

/* Each is shown read-only where it exists. The list ends with NULL. */
extern const char *const box_system_paths[];
