/* Finding an image in the store, and keeping it there while it is used. docs/images.md describes the store. */
#pragma once

#include "common/base/error.h"

/* Within the store. */
#define BOX_IMAGE_NAMES "names"
#define BOX_IMAGE_RECORDS "images"
#define BOX_IMAGE_LAYERS "layers"
#define BOX_LAYER_TREE "tree" /* within a layer's directory */

typedef struct box_image {
	/* Neither the image nor a layer of it is removed while this, or a copy in any process, is open. O_CLOEXEC. */
	int hold;
	char *store;        /* its directory */
	const char *name;   /* in full */
	const char *digest; /* the one that the name stood for: an index's or a manifest's */
	const char *id;     /* the digest of its config, by which it can be found whatever becomes of the name */
	/*
	 * Absolute paths of overlayfs lower directories, the lowest first: at least one, and none twice. They need not
	 * match the config's diff ids one for one. Their owner can list and enter every directory in them.
	 */
	char **layers;
	json_t *config;         /* the whole document, with "rootfs" and "history" */
	json_t *settings;       /* its "config", with Env, Entrypoint, Cmd and WorkingDir; or NULL */
	json_t *entry, *record; /* these own the above */
} BoxImage;

/* The store's directory, which need not exist: by a spec's private path, or by the config. */
char *box_images_path_in(const char *private_path);
char *box_images_path(void);

/* By a name, or by a digest or an id alone. Fails with BOX_NOT_FOUND if the store lacks it, and only then. */
struct box_image *box_image_hold(const char *store, const char *reference, GError **error);

void box_image_release(struct box_image *image);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxImage, box_image_release)

/* The rest is for box-image. An entry is {name, digest, manifest_digest, id, added_at}. */

/* Also finds an image that has lost its name while something else holds it. */
struct box_image *box_image_hold_entry(const char *store, json_t *entry, GError **error);

/* The path within the store of a full name's entry. */
char *box_image_entry_path(const char *name);

/* All entries, in no order; or those that a reference means, of which there is at least one. */
json_t *box_image_entries(const char *store, GError **error);
json_t *box_image_find(const char *store, const char *reference, GError **error);

/* Reads one of the store's JSON files. */
json_t *box_image_read(const char *store, const char *path_in_store, GError **error);
