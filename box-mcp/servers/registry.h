/* The servers that `box mcp add` and `import` have stored, for the tenant that --tenant or the data chooses. */
#pragma once

#include "common/base/error.h"

/* {NAME: server}, read from the disk on every call; empty without a file. A name never holds "__". */
json_t *registry_load(const char *tenant_flag, GError **error);

/* The same, but read only if the file has changed. Other callers share it, so it must not be changed. */
json_t *registry_view(const char *tenant_flag, GError **error);

/* One of that view, or BOX_NOT_FOUND with the names that exist. */
json_t *registry_find(const char *name, const char *tenant_flag, GError **error);

/* The file, which may not exist, for those who watch it. */
char *registry_path(const char *tenant_flag, GError **error);

/* Lets `change` edit the servers under a lock, and saves them unless it fails. */
bool registry_change(bool (*change)(json_t *servers, void *user, GError **error), void *user, const char *tenant_flag,
		     GError **error);

#define REGISTRY_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_"
enum {
	REGISTRY_MAX_NAME = 64
};

/* These fail unless NAME__TOOL can be split again, and with the names that exist. */
bool registry_check_name(const char *name, GError **error);
bool registry_refuse_unknown(json_t *servers, const char *name, GError **error);

/* A path beside the file, and a private directory made there. A NULL name is the file's own directory. */
char *registry_place(const char *name, const char *tenant_flag, GError **error);
int registry_open_directory(const char *name, const char *tenant_flag, GError **error);
