#include "box-fs/lookalike.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/workspace/workspace.h"

enum {
	MAX_DEPTH = 32,
	MAX_FOUND = 8,
};

/* NULL if the name is not UTF-8. */
static char *look_of(const char *name)
{
	g_autofree char *composed =
		g_utf8_validate(name, -1, NULL) ? g_utf8_normalize(name, -1, G_NORMALIZE_NFC) : NULL;

	if (!composed)
		return NULL;
	GString *look = g_string_new(NULL);

	for (const char *at = composed; *at; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);

		g_string_append_unichar(look, g_unichar_type(c) == G_UNICODE_SPACE_SEPARATOR ? ' ' : c);
	}
	return g_string_free(look, FALSE);
}

static bool may_have_lookalike(const char *name)
{
	return strchr(name, ' ') || !g_str_is_ascii(name);
}

static void add_entries_like(struct box_workspace *workspace, const char *directory, const char *leaf, GPtrArray *found)
{
	struct stat st;
	BOX_AUTO_FD int fd = box_workspace_open_existing(workspace, directory, &st, NULL, NULL);
	g_autoptr(GPtrArray) names = fd >= 0 && S_ISDIR(st.st_mode) ? box_list_directory(fd) : NULL;
	g_autofree char *wanted = look_of(leaf);

	for (guint i = 0; names && wanted && i < names->len && found->len < MAX_FOUND; i++) {
		const char *name = names->pdata[i];
		g_autofree char *look = g_str_is_ascii(name) ? g_strdup(name) : look_of(name);

		if (g_strcmp0(look, wanted) == 0)
			g_ptr_array_add(found, g_str_equal(directory, ".") ? g_strdup(name)
									   : g_build_filename(directory, name, NULL));
	}
}

/* The paths that look like `path`, itself among them if it exists. */
static GPtrArray *paths_like(struct box_workspace *workspace, const char *path, int depth)
{
	GPtrArray *found = g_ptr_array_new_with_free_func(g_free);

	if (!may_have_lookalike(path) || depth == MAX_DEPTH) {
		g_ptr_array_add(found, g_strdup(path));
		return found;
	}
	g_autofree char *parent = g_path_get_dirname(path), *leaf = g_path_get_basename(path);
	g_autoptr(GPtrArray) parents = paths_like(workspace, parent, depth + 1);

	for (guint i = 0; i < parents->len; i++)
		add_entries_like(workspace, parents->pdata[i], leaf, found);
	return found;
}

static bool is_missing(struct box_workspace *workspace, const char *name, GError **cause)
{
	struct stat st;
	BOX_AUTO_FD int fd = box_workspace_open_existing(workspace, name, &st, NULL, cause);

	return fd < 0 && box_error_is(*cause, BOX_NOT_FOUND);
}

char *resolve_lookalike(const struct box_spec *spec, const char *name, GError **error)
{
	g_autoptr(GError) cause = NULL;
	g_autoptr(BoxWorkspace) workspace = may_have_lookalike(name) ? box_workspace_open(spec, NULL) : NULL;

	if (!workspace || !is_missing(workspace, name, &cause))
		return g_strdup(name);
	g_autofree char *path = g_strdup(name);

	for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
		path[--length] = '\0';
	g_autoptr(GPtrArray) found = paths_like(workspace, path, 0);
	g_autoptr(GString) list = g_string_new(NULL);

	if (found->len < 2)
		return g_strdup(found->len ? found->pdata[0] : name);
	g_ptr_array_sort(found, box_compare_strings);
	for (guint i = 0; i < found->len; i++) {
		json_auto_t *string = json_string(found->pdata[i]);
		char *escaped = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

		g_string_append_printf(list, "%s%s", i ? ", " : "", escaped ? escaped : (char *)found->pdata[i]);
		free(escaped);
	}
	box_fail(error, BOX_NOT_FOUND, "give one of them exactly", "File not found: %s. Several look like it: %s", name,
		 list->str);
	return NULL;
}
