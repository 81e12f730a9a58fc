#include "common/spec/abilities.h"

#include "common/images/image.h"

enum {
	OFF_OR_ON = 1 << BOX_NETWORK_OFF | 1 << BOX_NETWORK_ON,
	EVERY_NETWORK = OFF_OR_ON | 1 << BOX_NETWORK_LIST | 1 << BOX_NETWORK_PUBLIC,
};

/* Nobody is given the host, which isolates nothing, or one that uploads the workspace, without naming it. */
/* clang-format off */
const struct box_abilities box_backends[] = {
	/* name         automatic isolates live_mounts uses_image mounts_image has_limits own_size cluster networks */
	{ "native",     true,     true,    true,       false,     true,        true,      false,   false,  EVERY_NETWORK },
	{ "docker",     true,     true,    true,       true,      false,       true,      false,   false,  EVERY_NETWORK },
	{ "nsjail",     true,     true,    true,       false,     true,        true,      false,   false,  EVERY_NETWORK },
	{ "e2b",        false,    true,    false,      true,      false,       true,      true,    false,  EVERY_NETWORK },
	{ "kubernetes", false,    true,    false,      true,      false,       true,      false,   true,   EVERY_NETWORK },
	{ "host",       false,    false,   true,       false,     false,       false,     false,   false,  OFF_OR_ON },
	{ 0 },
};
/* clang-format on */

const struct box_abilities *box_backend_find(const char *name)
{
	for (const struct box_abilities *row = box_backends; row->name; row++)
		if (g_strcmp0(row->name, name) == 0)
			return row;
	return NULL;
}

bool box_backend_is_choice(const char *name)
{
	return g_strcmp0(name, "local") == 0;
}

bool box_backend_stands_for(const char *name, const char *running)
{
	const struct box_abilities *row = box_backend_find(running);

	return g_strcmp0(name, running) == 0 || (box_backend_is_choice(name) && row && row->automatic);
}

bool box_backend_prefers_engine(const char *private_path, const char *image)
{
	g_autofree char *store = box_images_path_in(private_path);
	json_auto_t *entries = image ? box_image_find(store, image, NULL) : NULL;

	return image && !entries;
}

const struct box_abilities *box_backend_candidate(const char *name, bool engine_first, int turn)
{
	const struct box_abilities *named = box_backend_find(name);

	if (named)
		return turn == 0 ? named : NULL;
	/* In the table's order, but that those which get their own images may go first. */
	for (int pass = 0; pass < 2; pass++)
		for (const struct box_abilities *row = box_backends; row->name; row++)
			if (row->automatic && (engine_first && row->uses_image) == (pass == 0) && turn-- == 0)
				return row;
	return NULL;
}

bool box_backend_runs_image(const char *name, bool has_image)
{
	const struct box_abilities *backend = box_backend_candidate(name, false, 0);

	return backend->uses_image || (has_image && backend->mounts_image);
}
