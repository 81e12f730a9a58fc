/* Names of images, as Docker reads them: python:3.12 is docker.io/library/python:3.12. */
#pragma once

#include "common/base/error.h"

#define BOX_DOCKER_HUB "docker.io"

typedef struct box_reference {
	char *registry;   /* a host in lower case, perhaps with a port */
	char *repository; /* library/python */
	char *tag;        /* "latest" if none was given; NULL with a digest, which alone decides */
	char *digest;     /* or NULL */
	char *name;       /* all of it, as the store knows it */
} BoxReference;

/* The reference starts as zeros. Fails with BOX_BAD_IMAGE. */
bool box_reference_parse(const char *text, struct box_reference *reference, GError **error);

void box_reference_clear(struct box_reference *reference);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(BoxReference, box_reference_clear)

/* Whether it is "sha256:" and 64 hexadecimal digits in lower case. It may be NULL. */
bool box_is_digest(const char *text);

/* The digits of such a digest, which are safe as a file's name. */
static inline const char *box_digest_hex(const char *digest)
{
	return digest + strlen("sha256:");
}
