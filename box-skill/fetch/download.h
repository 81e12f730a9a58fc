/* A download into descriptor 3, with its redirects and further tries. */
#pragma once

#include "box-skill/fetch/request.h"

enum {
	BODY_FD = 3
};

/* GITHUB_TOKEN, or NULL. */
const char *github_token(void);

/* The request's headers and body go to its own address alone. GitHub's API is also sent the token. */
bool download(const struct request *request, GError **error);
