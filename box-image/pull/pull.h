/* From a name to an image in the store. */
#pragma once

#include "box-image/pull/layers.h"
#include "common/images/reference.h"

struct pull {
	const struct box_reference *reference;
	const char *platform; /* NULL for this machine's */
	layers_progress *progress;
	void (*mirror_failed)(void *user, const char *mirror, const GError *error);
	void *user;
};

/* Tries the registry's mirrors, and then itself. Returns what record_image does. */
json_t *pull_image(const struct pull *pull, GError **error);
