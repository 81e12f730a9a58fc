/* Making an image of layers that are in the store. */
#pragma once

#include "box-image/store/store.h"

struct image_source {
	const char *name;        /* any reference */
	const char *digest;      /* what the name stood for, if that is an index; else NULL */
	const GString *manifest; /* may be NULL, for an image that has none */
	const GString *config;   /* it is checked against the manifest, and its diff ids say which the layers are */
};

/*
 * Gives the name to the image, and removes what an image that had it before leaves unused. Returns what `list --json`
 * says of it: {name, digest, id, size_bytes, ...}.
 */
json_t *record_image(struct store *store, const struct image_source *source, GError **error);

/* The same account of an image that has this entry and this record. */
json_t *record_summary(const json_t *entry, const json_t *record);
