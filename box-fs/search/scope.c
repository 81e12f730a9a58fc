#include "box-fs/search/scope.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/host-path.h"
#include "common/workspace/session-files.h"

/* The length of the directories that are written out before the last name or the first wildcard. */
static size_t measure_directory(const char *glob)
{
	size_t length = strcspn(glob, "*?[{\\");

	while (length > 0 && !(glob[length] == '/' && glob[length + 1]))
		length--;
	return length;
}

struct scope scope_choose(const struct box_spec *spec, const char *path, const char *glob)
{
	g_autofree char *whole = glob ? box_host_path_translate(spec, glob) : NULL;
	g_autofree char *directory = whole && *whole == '/' ? g_strndup(whole, measure_directory(whole)) : NULL;
	g_autofree char *start = box_absolute_path(path ? path : ".", BOX_WORKSPACE);

	if (directory && box_may_be_session_file(spec, directory) &&
	    (g_str_equal(start, BOX_WORKSPACE) || box_path_beneath(directory, start)))
		return (struct scope){ g_strdup(directory), g_strconcat(".", whole + strlen(directory), NULL) };
	return (struct scope){ g_strdup(path), g_steal_pointer(&whole) };
}

void scope_clear(struct scope *scope)
{
	g_free(scope->path);
	g_free(scope->glob);
}
