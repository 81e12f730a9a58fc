/* One repository at one registry or mirror: logging in, and trying again. Threads may share it. */
#pragma once

#include "box-image/pull/transport.h"

typedef struct registry {
	char *host, *repository;
	char *url; /* of the repository, with a slash at its end */
	struct transport transport;

	GMutex mutex; /* for the rest */
	char *authorization;
	gint64 not_before; /* what one thread is told about waiting holds for all */
	bool login_sought;
	json_t *login;
	GError *login_failure;
} Registry;

struct registry *registry_open(const char *host, const char *repository, GError **error);
void registry_close(struct registry *registry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Registry, registry_close)

/* Ends every request and wait, now and from now on. */
void registry_cancel(struct registry *registry);
bool registry_pause(struct registry *registry, gint64 microseconds, GError **error);

/* An index, a manifest or a config, not yet verified. `kind` is "manifests" or "blobs". */
GString *registry_document(struct registry *registry, const char *kind, const char *reference, GError **error);

/* Gets bytes that belong at `offset`, which is 0 again if the registry cannot resume. */
typedef bool registry_sink(void *user, gint64 offset, const void *bytes, size_t length, GError **error);

/* Passes on a blob from `offset` to its end. */
bool registry_blob(struct registry *registry, const char *digest, gint64 offset, registry_sink *sink, void *user,
		   GError **error);
