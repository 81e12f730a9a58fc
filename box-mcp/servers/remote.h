/*
 * A remote server's record has a "url" and "headers" (an object), and an empty "command". What runs in its sandbox is
 * box-mcp-remote. No message quotes a header's value, or the URL.
 */
#pragma once

#include "common/spec/launch.h"
#include "common/spec/spec.h"

bool remote_is(const json_t *server);

/* Makes a record a remote server's. Returns, through `dropped`, the first flag that only a local server can use. */
bool remote_set_url(json_t *server, const char *url, char **dropped, GError **error);
bool remote_add_header(json_t *server, const char *name, const char *value, GError **error);

/* The same for --url and --header, where ${NAME} in a value stands for that variable. */
bool remote_from_flags(json_t *server, const char *url, char *const *headers, GError **error);

/* Narrows a server's sandbox to the URL's host, and fills in the command. */
bool remote_describe(const json_t *server, struct box_spec *spec, struct box_launch *launch, GError **error);
