#include "box-mcp/servers/instructions.h"

#include "box-mcp/servers/registry.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define DIRECTORY "instructions"

enum {
	MAX_BYTES = 64 << 10
};

static char *path_of(const char *name, const char *tenant_flag, GError **error)
{
	g_autofree char *place = g_build_filename(DIRECTORY, name, NULL);

	return registry_place(place, tenant_flag, error);
}

bool instructions_save(const char *name, const char *tenant_flag, const char *text, GError **error)
{
	g_autofree char *path = path_of(name, tenant_flag, error);

	if (!path || (unlink(path) < 0 && errno != ENOENT))
		return path && box_fail_errno(error, "cannot remove %s", path);
	if (!text || !*text)
		return true;
	if (strlen(text) > MAX_BYTES)
		return box_fail(error, BOX_TOO_LARGE, NULL, "they are over the limit of %d KiB", MAX_BYTES >> 10);
	BOX_AUTO_FD int directory = registry_open_directory(DIRECTORY, tenant_flag, error);

	return directory >= 0 && g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, error);
}

void instructions_append(GString *all, const char *name, const char *tenant_flag)
{
	g_autofree char *path = path_of(name, tenant_flag, NULL);
	g_autoptr(GString) text = path ? box_read_at(AT_FDCWD, path, MAX_BYTES) : NULL;

	if (!text)
		return;
	g_string_replace(text, "\r\n", "\n", 0);
	g_auto(GStrv) lines = g_strsplit_set(g_strchomp(text->str), "\r\n", -1);

	g_string_append_printf(all,
			       "\n\nThe server %s, whose tools and prompts have its name before theirs, says:", name);
	for (char **line = lines; *line; line++)
		g_string_append_printf(all, "\n> %s", *line);
}
