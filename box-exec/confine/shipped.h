/* Which files of /etc are still as their package shipped them, by dpkg's records. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Every change to the packages replaces this file. */
#define SHIPPED_RECORD "/var/lib/dpkg/status"

typedef struct shipped Shipped;

/* NULL leaves the cause in errno: ENOENT on a system without dpkg. */
struct shipped *shipped_load(void);

bool shipped_has_path(const struct shipped *shipped, const char *path);
bool shipped_has_content(const struct shipped *shipped, const GString *content);

void shipped_free(struct shipped *shipped);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shipped, shipped_free)
