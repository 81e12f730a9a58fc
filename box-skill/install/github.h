/* GitHub's repositories as sources. */
#pragma once

#include "common/base/error.h"

/* The origin that a repository's URL or owner/repo[/path][@ref] names, or NULL if `text` is neither. */
json_t *github_parse_url(const char *text);
json_t *github_parse_short(const char *text);

/* Downloads the repository's tarball, and settles the origin's "ref" and "path" if its URL left them open. */
bool github_download(json_t *origin, int file, GError **error);

/* The submodules of an unpacked repository. GitHub's archives have an empty directory for each. */
GPtrArray *github_list_submodules(int root);
