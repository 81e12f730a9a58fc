/* Asks the engine for bind mounts, and checks afterwards that they are of the files that box meant. */
#pragma once

#include "common/spec/spec.h"

#define SAME_PATH_HINT \
	"the engine looks for paths on its own host: if box is in a container, mount the directory there at the same " \
	"path as on the host"

/* Sets "Mounts" and "Binds" in a container's HostConfig, from an array of struct box_mount, in place of the last. */
bool binds_request(json_t *host_config, const GPtrArray *mounts, GError **error);

/* Their targets, for box-init's arguments; see box-exec/init/mount-report.h. */
json_t *binds_targets(void);
size_t binds_report_length(void);
bool binds_verify(const guint8 *report, const char *container, GError **error);

void binds_forget(void);
