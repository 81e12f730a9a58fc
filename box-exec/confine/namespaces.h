/*
 * What native and nsjail share: a box-init in namespaces that the keeper can join. The sandbox's `state` is a struct
 * namespaces, and its `pid` is box-init's.
 */
#pragma once

#include "box-exec/confine/identity.h"
#include "box-exec/sandbox.h"

struct namespaces {
	struct identity identity;
	int init;           /* a pidfd, or -1 */
	pid_t supervisor;   /* box-init's parent, where that is not the keeper; else 0 */
	json_t *toolchains; /* by path, what it has been given of them */
};

/* Sets `state`, `image` and `limits`. */
bool namespaces_begin(struct sandbox *sandbox, GError **error);

/* Makes the sandbox's own directories in its scratch space, before the rootfs opens them. */
bool namespaces_make_directories(const struct sandbox *sandbox, GError **error);

/* Called once `pid` is known, before the first visit. */
bool namespaces_hold(struct sandbox *sandbox, GError **error);

/* Called once the file system is whole: starts watching the limits. */
bool namespaces_finish(struct sandbox *sandbox, GError **error);

/* Frees `state`. The sandbox's processes have ended. */
void namespaces_free(struct sandbox *sandbox);

const struct identity *namespaces_identity(const struct sandbox *sandbox);

/* For a backend's table. */
void namespaces_describe(const struct sandbox *sandbox, json_t *description);

/* A change to a running sandbox's mounts. Both steps run in one short-lived child of the keeper. */
struct visit {
	/* While the host's files are in reach. */
	bool (*outside)(const struct sandbox *sandbox, void *user, GError **error);
	/* In the sandbox's mount namespace, as its user, with capabilities there. */
	bool (*inside)(const struct sandbox *sandbox, int root, void *user, GError **error);
};

bool namespaces_visit(const struct sandbox *sandbox, const struct visit *visit, void *user, GError **error);
