/* Whom a sandbox runs as on the host. Inside, that is its only user. */
#pragma once

#include "common/base/error.h"

#include <sys/stat.h>

#define IDENTITY_HINT "give the workspace to an ordinary user (chown -R), or run box as one"

struct identity {
	bool from_root; /* the keeper is root; the sandbox never is */
	uid_t uid;
	gid_t gid;
	bool root_inside; /* see common/spec/writable-root.h */
};

/* An ordinary user stays that user. For root it is the workspace's owner or, if that is root too, an unused id. */
bool identity_choose(const char *workspace, struct identity *identity, GError **error);

/* The id of its user and of its group, inside. */
unsigned identity_inside(const struct identity *identity);

/* Writes the id maps of a child that has a new user namespace. */
bool identity_map(const struct identity *identity, pid_t child, GError **error);

/* Called in the sandbox's user namespace. The capabilities there are kept until exec. */
bool identity_assume(const struct identity *identity, GError **error);

/* A user namespace for an id-mapped mount, on which the owner of `file` and the identity change places; or -1. */
int identity_open_swap(const struct identity *identity, const struct stat *file);
