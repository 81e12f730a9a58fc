/* The JSON documents of an image, in OCI's and Docker's forms. They are a stranger's. Errors are BOX_BAD_IMAGE. */
#pragma once

#include "common/base/error.h"

enum {
	MANIFEST_MAX_BYTES = 4 << 20, /* of an index, a manifest or a config */
	MANIFEST_MAX_LAYERS = 250,    /* overlayfs takes 500, and a layer may need a second */
};

/* "sha256:..." */
char *manifest_digest_of(const GString *bytes);

/* Checks any of the three against its digest, unless that is NULL (BOX_CHECKSUM_MISMATCH), and parses it. */
json_t *manifest_parse(const GString *bytes, const char *digest, GError **error);

bool manifest_is_index(const json_t *document);

/* This machine's, as "linux/amd64". */
const char *manifest_own_platform(void);

/* The index's descriptor, with a valid "digest", for OS/ARCH[/VARIANT], or with NULL for this machine. Borrowed. */
json_t *manifest_choose(const json_t *index, const char *platform, GError **error);

/* Whether it is a container image's, whose "config" and "layers" all have a valid "digest" and "size". */
bool manifest_check(const json_t *manifest, GError **error);

/* A config's valid diff ids, one for each layer of the manifest, which may be NULL. Borrowed. */
json_t *manifest_diff_ids(const json_t *config, const json_t *manifest, GError **error);
