#include "common/base/program.h"

#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_suffix(const char *text, const char *suffix)
{
	return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

char *box_program_directory(int index)
{
	char self[PATH_MAX] = "", *path;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return NULL;
	char *directory = dirname(self);
	bool is_helper = has_suffix(directory, "/libexec/box");

	if (index == 0)
		return strdup(directory);
	const char *prefix = dirname(is_helper ? dirname(directory) : directory);

	return asprintf(&path, "%s/%s", prefix[1] ? prefix : "", is_helper ? "bin" : "libexec/box") < 0 ? NULL : path;
}

char *box_program_path(const char *name)
{
	for (int i = 0; i < BOX_PROGRAM_DIRECTORIES; i++) {
		char *directory = box_program_directory(i), *path;
		bool made = directory && asprintf(&path, "%s/%s", directory, name) >= 0;

		free(directory);
		if (!made)
			return NULL;
		if (access(path, X_OK) == 0)
			return path;
		free(path);
	}
	return NULL;
}
