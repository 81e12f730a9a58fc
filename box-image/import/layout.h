/* Finding one image among the files of an OCI layout, or of what `docker save` writes. */
#pragma once

#include "common/base/error.h"

typedef struct layout_image {
	char *digest;               /* of the index that it is part of, or NULL */
	GString *manifest, *config; /* the first is NULL in Docker's own format */
	json_t *layers;             /* [{path, diff_id, digest}], the last of which may be left out */
} LayoutImage;

/* Of several images, it takes the one that the files call `name`. The image starts as zeros. */
bool layout_read(int directory, const char *name, const char *platform, struct layout_image *image, GError **error);

void layout_image_clear(struct layout_image *image);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LayoutImage, layout_image_clear)

/* Opens a regular file, by way of no symlink that leads out. */
int layout_open(int directory, const char *path, GError **error);
