/* The lines in which two texts differ. */
#pragma once

#include "common/base/error.h"

/* The hunks of a unified diff, without the two lines that name the files. */
GString *hunks_between(const GString *before, const GString *after, GError **error);

/* How many of their lines start with '+', or with '-'. */
guint64 hunks_count(const GString *hunks, char sign);
