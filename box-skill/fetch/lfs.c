#include "box-skill/fetch/lfs.h"

#include "box-skill/fetch/download.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/github.h"

#include <unistd.h>

#define MEDIA_TYPE "application/vnd.git-lfs+json"

enum {
	MAX_ANSWER_BYTES = 1 << 20
};

/* Git's side of GitHub takes a token as a password. */
static char *authorization(void)
{
	if (!github_token() || !box_github_server_owns_api())
		return NULL;
	g_autofree char *login = g_strconcat("x-access-token:", github_token(), NULL);
	g_autofree char *encoded = g_base64_encode((const guchar *)login, strlen(login));

	return g_strconcat("Authorization: Basic ", encoded, NULL);
}

static json_t *ask_for(const char *url, const char *oid, gint64 size, GError **error)
{
	json_auto_t *question = json_pack("{ss s[s] s[{ss sI}]}", "operation", "download", "transfers", "basic",
					  "objects", "oid", oid, "size", (json_int_t)size);
	g_autofree char *body = box_json_dump(question), *login = authorization();
	const char *headers[] = { "Accept: " MEDIA_TYPE, "Content-Type: " MEDIA_TYPE, login, NULL };

	if (!download(&(struct request){ .url = url, .headers = headers, .body = body }, error))
		return NULL;
	g_autoptr(GString) text = lseek(BODY_FD, 0, SEEK_SET) < 0 ? NULL : box_read_all(BODY_FD, MAX_ANSWER_BYTES);
	json_auto_t *answer = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	return json_incref(json_array_get(json_object_get(answer, "objects"), 0)) ?: json_object();
}

static GStrv list_headers(json_t *fields, GError **error)
{
	g_autoptr(GStrvBuilder) headers = g_strv_builder_new();
	const char *name;
	json_t *value;

	json_object_foreach (fields, name, value) {
		g_autofree char *line = g_strconcat(name, ": ", json_string_value(value), NULL);

		if (strpbrk(line, "\r\n")) {
			box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "the server asked for a header with a line break");
			return NULL;
		}
		g_strv_builder_add(headers, line);
	}
	return g_strv_builder_end(headers);
}

bool lfs_download(const char *repository, const char *oid, gint64 size, GError **error)
{
	g_autofree char *server = box_github_server();
	g_autofree char *url = g_strconcat(server, "/", repository, ".git/info/lfs/objects/batch", NULL);
	json_auto_t *object = ask_for(url, oid, size, error);

	if (!object)
		return box_refine(
			error, box_error_is(*error, BOX_RATE_LIMITED) ? BOX_RATE_LIMITED : BOX_DOWNLOAD_FAILED,
			"check the network and GITHUB_TOKEN, and that the repository's LFS quota is not used up");
	const json_t *action = json_object_get(json_object_get(object, "actions"), "download");
	const char *href = box_json_string(action, "href");

	if (!href)
		return box_fail(error, BOX_DOWNLOAD_FAILED,
				"if the repository keeps its files elsewhere, install from a clone",
				"the server does not offer it: %.300s",
				box_json_string(json_object_get(object, "error"), "message") ?: "it gave no cause");
	if (g_strcmp0(g_uri_peek_scheme(url), "https") == 0 && g_strcmp0(g_uri_peek_scheme(href), "https") != 0)
		return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "the server's answer leads away from https");
	g_auto(GStrv) headers = list_headers(json_object_get(action, "header"), error);

	return headers && download(&(struct request){ .url = href, .headers = (const char *const *)headers }, error);
}
