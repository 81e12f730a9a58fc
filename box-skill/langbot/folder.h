/* Directories that a client names or sends. Commands may be changing them, so all goes by descriptor. */
#pragma once

#include "common/skills/skill.h"

/* A directory in a tenant's store or workspace. */
typedef struct folder {
	int fd;
	char *path;        /* on the host, without symlinks */
	const char *inner; /* the end of `path` that is beneath the store or the workspace; "" for that itself */
	bool in_store;
	int root; /* the store or the workspace */
} Folder;

/* Any other host path is refused, in the same words whether or not it exists. */
struct folder *folder_open(const char *tenant, const char *path, GError **error);
void folder_free(struct folder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Folder, folder_free)

/* Opens a directory beneath another without following a symlink; "" is that one itself. */
int folder_open_beneath(int directory, const char *path);

/*
 * The sorted relative paths of the packages at most two levels down, which is as far as LangBot looks; "" is the
 * directory itself. `hidden` is NULL or a name to pass over at the top. Finding none is an error that names `label`.
 */
GPtrArray *folder_find_packages(int directory, const char *hidden, const char *label, GError **error);
