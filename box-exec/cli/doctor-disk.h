/* box doctor's word on the disk cap. */
#pragma once

#include <jansson.h>

/*
 * {"cap": "quota" or "watchdog", "cause", "fix", "commands"} for a backend, which may be NULL. The commands make a
 * volume, and are there only if that is what is missing.
 */
json_t *doctor_examine_disk(const char *backend, const char *workspace);
