/* Runs box-init in the sandbox, and carries its stream through envd so that a broken connection loses no byte. */
#pragma once

#include "box-exec/backends/e2b/service.h"

struct tunnel;

/* Uploads and starts box-init, and fills in envd's user. */
bool tunnel_prepare(struct envd *envd, GError **error);

/* *stream is a socket for the caller to own. It ends when box-init or the sandbox does. */
struct tunnel *tunnel_open(const struct envd *envd, struct service *service, int *stream, GError **error);

/* The caller has closed the stream and cancelled requests. */
void tunnel_free(struct tunnel *tunnel);
