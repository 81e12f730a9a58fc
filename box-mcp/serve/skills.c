#include "box-mcp/serve/skills.h"

#include "box-mcp/serve/options.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/skills/catalogue.h"
#include "common/skills/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define ENTRY "SKILL.md"
#define CURSOR "from:"

enum {
	MAX_FILES = 4096,
	MAX_FILE = 16 << 20,
	PAGE = 100,
};

static GPtrArray *bound_skills(void)
{
	return box_catalogue_skills(serve_tenant(), serve_bound_skills());
}

char *skills_catalogue(void)
{
	g_autoptr(GPtrArray) skills = bound_skills();

	return g_string_free(box_catalogue(skills), FALSE);
}

/* The extension knows the entry file by one spelling only. */
static json_t *uri_of(const struct box_skill *skill, const char *file)
{
	g_autofree char *name = g_uri_escape_string(skill->name, NULL, FALSE);
	g_autofree char *path = g_uri_escape_string(g_str_equal(file, skill->entry_file) ? ENTRY : file, "/", FALSE);

	return json_sprintf(SKILLS_SCHEME "%s/%s", name, path);
}

/* Litter is no part of a skill, and .git/config may hold a password. */
static bool is_plain_path(const char *file)
{
	g_auto(GStrv) parts = g_strsplit(file, "/", -1);

	for (char **part = parts; *part; part++)
		if (box_skill_is_litter(*part) || g_str_equal(*part, ".."))
			return false;
	return true;
}

/* BOX_NOT_FOUND for all that is not a regular file within the package. */
static GString *read_file(const struct box_skill *skill, const char *file, GError **error)
{
	BOX_AUTO_FD int package = open(skill->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	BOX_AUTO_FD int fd = box_openat2(package, file, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0,
					 RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	struct stat st;

	if (fd < 0 && errno == EACCES) {
		box_fail_errno(error, "cannot read %.200s of the skill %s", file, skill->name);
		return NULL;
	}
	if (fd < 0 || !is_plain_path(file) || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode)) {
		box_fail(error, BOX_NOT_FOUND, NULL, "the skill %s has no file \"%.200s\"", skill->name, file);
		return NULL;
	}
	GString *bytes = box_read_all(fd, MAX_FILE);

	if (!bytes && errno == EFBIG)
		box_fail(error, BOX_TOO_LARGE, NULL, "%s of the skill %s is over the limit of %d MiB", file,
			 skill->name, MAX_FILE >> 20);
	else if (!bytes)
		box_fail_errno(error, "cannot read %s of the skill %s", file, skill->name);
	return bytes;
}

static bool add_to_manifest(json_t *manifest, const struct box_skill *skill, const char *file, GError **error)
{
	g_autoptr(GError) cause = NULL;
	g_autoptr(GString) bytes = read_file(skill, file, &cause);

	if (!bytes && box_error_is(cause, BOX_NOT_FOUND))
		return true;
	if (!bytes) {
		g_propagate_error(error, g_steal_pointer(&cause));
		return false;
	}
	g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)bytes->str, bytes->len);

	json_array_append_new(manifest, json_pack("{so ss+ sI}", "uri", uri_of(skill, file), "digest",
						  "sha256:", digest, "size", (json_int_t)bytes->len));
	return true;
}

/* A host compares the front matter with the file and with the URI, so what box made up for cannot be published. */
static json_t *entry_of(const struct box_skill *skill, GError **error)
{
	if (g_strcmp0(box_json_string(skill->front_matter, "name"), skill->name) != 0 ||
	    !box_json_string(skill->front_matter, "description")) {
		box_fail(error, BOX_BAD_SKILL, NULL, "the front matter of %s lacks that name or a description",
			 skill->name);
		return NULL;
	}
	bool cut;
	g_autoptr(GPtrArray) files = box_skill_list_files(skill, MAX_FILES, &cut);
	json_auto_t *manifest = json_array();

	if (cut) {
		box_fail(error, BOX_TOO_LARGE, NULL, "the skill %s has more than %d files", skill->name, MAX_FILES);
		return NULL;
	}
	for (guint i = 0; i < files->len; i++)
		if (!add_to_manifest(manifest, skill, files->pdata[i], error))
			return NULL;
	return json_pack("{so sO sO}", "uri", uri_of(skill, ENTRY), "frontmatter", skill->front_matter, "resources",
			 manifest);
}

static void append_entry(json_t *entries, const struct box_skill *listed)
{
	g_autoptr(GError) error = NULL;
	BOX_AUTO_FD int package = open(listed->path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	g_autoptr(BoxSkill) skill = box_skill_load_entry(package, listed->path, listed->entry_file, &error);
	json_t *entry = skill ? entry_of(skill, &error) : NULL;

	if (entry)
		json_array_append_new(entries, entry);
	else
		box_warn("left out of skills/list: %s", error->message);
}

/* In pages, since every file is read for its digest while other requests wait. */
void skills_list(struct request *request)
{
	const char *cursor = box_json_string(request->params, "cursor");

	if (cursor && !g_str_has_prefix(cursor, CURSOR)) {
		request_fail(request, RPC_INVALID_PARAMS, "unknown cursor");
		return;
	}
	g_autoptr(GPtrArray) skills = bound_skills();
	json_t *entries = json_array(), *next = NULL;

	for (guint i = 0; i < skills->len && !next; i++) {
		const struct box_skill *skill = skills->pdata[i];

		if (json_array_size(entries) == PAGE)
			next = json_sprintf(CURSOR "%s", skill->name);
		else if (!cursor || strcmp(skill->name, cursor + strlen(CURSOR)) >= 0)
			append_entry(entries, skill);
	}
	request_succeed(request, json_pack("{so so*}", "skills", entries, "nextCursor", next));
}

/* The skill that a URI leads into, and the rest of the path. */
static struct box_skill *resolve(const char *uri, char **file, GError **error)
{
	g_autofree char *path = uri && g_str_has_prefix(uri, SKILLS_SCHEME)
					? g_uri_unescape_string(uri + strlen(SKILLS_SCHEME), "/")
					: NULL;
	char *slash = path ? strchr(path, '/') : NULL;

	if (!slash) {
		box_fail(error, uri ? BOX_NOT_FOUND : BOX_BAD_ARGUMENT, NULL,
			 "the uri must be of the form " SKILLS_SCHEME "NAME/FILE");
		return NULL;
	}
	*slash = '\0';
	*file = g_strdup(slash + 1);
	return box_store_find(serve_tenant(), path, serve_bound_skills(), error);
}

static void refuse(struct request *request, enum rpc_code missing_code, const GError *error)
{
	g_assert(error);
	bool missing = box_error_is(error, BOX_NOT_FOUND) || box_error_is(error, BOX_SKILL_NOT_FOUND);
	bool callers_fault = box_error_is(error, BOX_BAD_ARGUMENT) || box_error_is(error, BOX_BAD_SKILL);
	enum rpc_code code = callers_fault ? RPC_INVALID_PARAMS : RPC_INTERNAL_ERROR;
	json_t *response = error_response(request->id, missing ? missing_code : code, "%s", error->message);

	json_object_set_new(json_object_get(response, "error"), "data",
			    json_pack("{sO*}", "uri", json_object_get(request->params, "uri")));
	request_respond(request, response);
}

void skills_get(struct request *request)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *file = NULL;
	g_autoptr(BoxSkill) skill = resolve(box_json_string(request->params, "uri"), &file, &error);

	if (skill && g_strcmp0(file, ENTRY) != 0)
		box_fail(&error, BOX_NOT_FOUND, NULL, "that skill's uri is " SKILLS_SCHEME "%s/" ENTRY, skill->name);
	json_t *entry = skill && !error ? entry_of(skill, &error) : NULL;

	if (entry)
		request_succeed(request, json_pack("{so}", "skill", entry));
	else
		refuse(request, RPC_INVALID_PARAMS, error);
}

/* Either form gives back the very bytes that the digest covers. */
static json_t *contents_of(const char *uri, const char *file, const GString *bytes)
{
	if (g_utf8_validate_len(bytes->str, bytes->len, NULL))
		return json_pack("{ss ss ss}", "uri", uri, "mimeType",
				 g_str_has_suffix(file, ".md") ? "text/markdown" : "text/plain", "text", bytes->str);
	g_autofree char *blob = g_base64_encode((const guchar *)bytes->str, bytes->len);

	return json_pack("{ss ss ss}", "uri", uri, "mimeType", "application/octet-stream", "blob", blob);
}

void skills_read_resource(struct request *request)
{
	const char *uri = box_json_string(request->params, "uri");
	g_autoptr(GError) error = NULL;
	g_autofree char *file = NULL;
	g_autoptr(BoxSkill) skill = resolve(uri, &file, &error);
	g_autoptr(GString) bytes =
		skill ? read_file(skill, g_str_equal(file, ENTRY) ? skill->entry_file : file, &error) : NULL;

	if (bytes)
		request_succeed(request, json_pack("{s[o]}", "contents", contents_of(uri, file, bytes)));
	else
		refuse(request, request->modern ? RPC_INVALID_PARAMS : RPC_LEGACY_RESOURCE_NOT_FOUND, error);
}

json_t *skills_resources(void)
{
	g_autoptr(GPtrArray) skills = bound_skills();
	json_t *resources = json_array();

	for (guint i = 0; i < skills->len; i++) {
		const struct box_skill *skill = skills->pdata[i];

		json_array_append_new(resources,
				      json_pack("{so so so ss}", "uri", uri_of(skill, ENTRY), "name",
						box_json_text(skill->name), "description",
						box_json_text(skill->description), "mimeType", "text/markdown"));
	}
	return resources;
}

json_t *skills_templates(void)
{
	return json_pack("[{ss ss ss}]", "uriTemplate", SKILLS_SCHEME "{name}/{+path}", "name", "skill-file",
			 "description", "A file of one of the skills");
}
