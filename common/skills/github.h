/* Where GitHub is. The variables are those of GitHub Actions, which name an Enterprise Server in its place. */
#pragma once

#include <stdbool.h>

/* From $GITHUB_SERVER_URL and $GITHUB_API_URL, without a final slash. Release them with g_free. */
char *box_github_server(void);
char *box_github_api(void);

/* False where only the API has been named, so that its token is not one for github.com. */
bool box_github_server_owns_api(void);
