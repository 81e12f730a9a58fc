#include "box-skill/install/github.h"

#include "box-skill/helper.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/github.h"

#include <fcntl.h>

#define REPOSITORY "(?<repository>[A-Za-z0-9][\\w-]*/(?!\\.\\.?(?:[/@]|$))[\\w.-]+?)(?:\\.git)?"

enum {
	MAX_REF_PARTS = 6, /* each guess at where a ref ends costs a request */
	MAX_GITMODULES_BYTES = 1 << 20,
};

static json_t *match_origin(const char *pattern, const char *text, bool escaped)
{
	static const char *const fields[] = { "repository", "ref", "path", "ref_and_path" };
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_DUPNAMES, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(regex, text, 0, &match))
		return NULL;
	json_t *origin = json_pack("{ss}", "kind", "github");

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
		g_autofree char *value = g_match_info_fetch_named(match, fields[i]);
		g_autofree char *plain = escaped ? g_uri_unescape_string(value, NULL) : NULL;

		if (value && *value)
			json_object_set_new(origin, fields[i], box_json_text(plain ? plain : value));
	}
	g_autofree char *server = box_github_server();

	json_object_set_new(origin, "location", json_sprintf("%s/%s", server, box_json_string(origin, "repository")));
	return origin;
}

json_t *github_parse_url(const char *text)
{
	g_autofree char *server = box_github_server();
	g_autofree char *host = g_regex_escape_string(strstr(server, "://") ? strstr(server, "://") + 3 : server, -1);
	g_autofree char *pattern = g_strdup_printf("^(?:https?://|git@)?(?:www\\.)?%s[/:]" REPOSITORY
						   "(?:/(?:tree|blob)/(?<ref_and_path>[^?#]+?)(?:/SKILL\\.md)?"
						   "|/archive/(?<ref>[^?#]+)\\.(?:zip|tar\\.gz)"
						   "|/(?:commit|releases/tag)/(?<ref>[^?#]+?))?/?(?:[?#].*)?$",
						   host);

	return match_origin(pattern, text, true);
}

json_t *github_parse_short(const char *text)
{
	return match_origin("^" REPOSITORY "(?:/(?<path>[^@]*?))?/?(?:@(?<ref>.+))?$", text, false);
}

static bool download_ref(const json_t *origin, const char *ref, int file, GError **error)
{
	if (ref && strstr(ref, ".."))
		return box_fail(error, BOX_NOT_FOUND, NULL, "%s is not the name of a ref", ref);
	g_autofree char *api = box_github_api();
	g_autofree char *escaped = ref ? g_uri_escape_string(ref, "/", false) : NULL;
	g_autofree char *url = g_strconcat(api, "/repos/", box_json_string(origin, "repository"), "/tarball",
					   ref ? "/" : NULL, escaped, NULL);

	return helper_download(url, file, error);
}

/* In tree/a/b/c the ref may be a, a/b or a/b/c. Git lets only one of them be a branch. */
static bool find_ref(json_t *origin, const char *both, int file, GError **error)
{
	const char *end = strchrnul(both, '/');

	for (int parts = 1;; parts++, end = strchrnul(end + 1, '/')) {
		g_autofree char *ref = g_strndup(both, end - both);

		if (download_ref(origin, ref, file, error)) {
			json_object_set_new(origin, "ref", box_json_text(ref));
			if (*end)
				json_object_set_new(origin, "path", box_json_text(end + 1));
			json_object_del(origin, "ref_and_path");
			return true;
		}
		if (!*end || parts == MAX_REF_PARTS || !box_error_is(*error, BOX_NOT_FOUND))
			return false;
		g_clear_error(error);
	}
}

bool github_download(json_t *origin, int file, GError **error)
{
	g_autofree char *server = box_github_server();
	g_autofree char *here = g_strconcat(server, "/", box_json_string(origin, "repository"), NULL);
	const char *both = box_json_string(origin, "ref_and_path");

	/* On another server, the same name is someone else's repository. */
	if (g_strcmp0(here, box_json_string(origin, "location")) != 0)
		return box_fail(error, BOX_DOWNLOAD_FAILED, "set GITHUB_SERVER_URL as it was for the install",
				"the GitHub server is now %s", server);
	return both ? find_ref(origin, both, file, error)
		    : download_ref(origin, box_json_string(origin, "ref"), file, error);
}

static bool is_empty_directory(int root, const char *path)
{
	BOX_AUTO_FD int directory = box_open_beneath(root, path, O_PATH | O_DIRECTORY);
	g_autoptr(GPtrArray) names = directory < 0 ? NULL : box_list_directory(directory);

	return names && names->len == 0;
}

GPtrArray *github_list_submodules(int root)
{
	BOX_AUTO_FD int file = openat(root, ".gitmodules", O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
	g_autoptr(GString) text = file < 0 ? NULL : box_read_all(file, MAX_GITMODULES_BYTES);
	g_autoptr(GRegex) regex = g_regex_new("^[ \\t]*path[ \\t]*=[ \\t]*\"?([^\"\\r\\n]+)",
					      G_REGEX_RAW | G_REGEX_MULTILINE | G_REGEX_CASELESS, 0, NULL);
	g_autoptr(GMatchInfo) match = NULL;
	GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

	for (g_regex_match(regex, text ? text->str : "", 0, &match); g_match_info_matches(match);
	     g_match_info_next(match, NULL)) {
		g_autofree char *path = g_strchomp(g_match_info_fetch(match, 1));

		if (is_empty_directory(root, path))
			g_ptr_array_add(paths, g_steal_pointer(&path));
	}
	return paths;
}
