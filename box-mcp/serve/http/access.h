/* Where the server listens, and who may come in. */
#pragma once

#include "common/serving/http.h"

/* Reads --http and finds the token. The caller frees *host. */
bool access_start(char **host, int *port, GError **error);

/* Prints the URL on stderr, and the token if it was made up here. */
void access_announce(const char *host, int port);

bool access_allows(const struct box_http *http);
