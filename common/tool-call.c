/* One call of a tool: the operator's spec, the request on stdin and the result on stdout. Declared in common/tool.h. */
#include "common/activation.h"
#include "common/audit.h"
#include "common/input.h"
#include "common/job.h"
#include "common/json.h"
#include "common/keeper.h"
#include "common/text.h"
#include "common/tool.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_REQUEST = 64 << 20,
	MAX_PATH_IN_NAME = 200,
	PATIENCE_MS = 60000, /* the session may be starting */
};

/* Returns what tells the owner from any other that is running, or NULL without one. */
static json_t *adopt_owner(void)
{
	const int descriptor = 3;
	struct stat st;

	if (!g_getenv(BOX_TOOL_OWNER_VARIABLE) || fstat(descriptor, &st) < 0 || !S_ISFIFO(st.st_mode))
		return NULL;
	box_keeper_set_owner(descriptor);
	return json_integer((json_int_t)st.st_ino);
}

/*
 * Every setting is in the digest, so a call never lands in a sandbox that was opened with other rights. So is the
 * directory's identity: a sandbox would go on showing a workspace that has since been removed and made again.
 * And so is the binding, which keeps a call from the skills that a wider one has mounted.
 */
static bool name_own_session(struct box_spec *spec, GError **error)
{
	struct stat st;

	if (stat(spec->workspace, &st) < 0)
		return box_fail_errno(error, "cannot use the workspace %s", spec->workspace);
	json_auto_t *settings = box_spec_to_json(spec);

	json_object_set_new(settings, "given", json_pack("[II]", (json_int_t)st.st_dev, (json_int_t)st.st_ino));
	json_object_set_new(settings, "owner", adopt_owner());
	if (spec->bound)
		json_object_set_new(settings, "bound", box_json_from_strv(spec->bound));
	g_autofree char *text = box_json_dump(settings);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
	const char *path = box_json_string(settings, "workspace");
	size_t length = strlen(path), start = box_utf8_ceil(path, length - MIN(length, MAX_PATH_IN_NAME), length);

	spec->session = g_strdup_printf("%s@%.12s", path + start, digest);
	return true;
}

/* The keeper still has to hear what was asked for, since it adds new mounts, and may have been replaced by then. */
static struct box_spec *join(const json_t *description, const struct box_spec *wanted, GError **error)
{
	g_autoptr(BoxSpec) running = box_spec_from_json(description);

	if (!box_spec_check_agreement(running, wanted, error))
		return NULL;
	running->private_path = g_strdup(wanted->private_path); /* no description has it */
	running->log = wanted->log;
	json_object_update(running->protected, wanted->protected);
	json_array_extend(running->given, wanted->given);
	running->bound = g_strdupv(wanted->bound);
	json_array_extend(running->activated, wanted->activated);
	for (guint i = 0; i < wanted->mounts->len; i++) {
		const struct box_mount *mount = wanted->mounts->pdata[i];

		if (!box_spec_find_mount(running, mount->target) || box_spec_skill_path(running, mount->target))
			box_spec_set_mount(running, mount);
	}
	return g_steal_pointer(&running);
}

static struct box_spec *find_spec(GError **error)
{
	g_autoptr(BoxSpec) spec = box_spec_from_flags(error);
	g_autoptr(GError) failure = NULL;

	if (!spec || (!spec->session && !name_own_session(spec, error)) || !box_activation_load(spec, error))
		return NULL;
	if (!box_flags.session)
		return g_steal_pointer(&spec);
	struct box_request show = { .op = "show", .tenant = spec->tenant, .session = spec->session };
	json_auto_t *reply = box_ask(&show, PATIENCE_MS, &failure);

	if (reply)
		return join(json_object_get(reply, "session"), spec, error);
	if (box_error_is(failure, BOX_SESSION_NOT_FOUND))
		return box_spec_check_startable(spec, error) ? g_steal_pointer(&spec) : NULL;
	g_propagate_error(error, g_steal_pointer(&failure));
	return NULL;
}

struct box_spec *box_tool_spec(GError **error)
{
	struct box_spec *spec = find_spec(error);

	if (spec)
		box_audit_set_scope(spec);
	return spec;
}

static json_t *parse_request(const GString *request, GError **error)
{
	static const char hint[] = "send the arguments as one JSON object in UTF-8", bom[] = "\xef\xbb\xbf";
	size_t start = g_str_has_prefix(request->str, bom) ? strlen(bom) : 0;
	size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES;
	json_error_t cause;
	json_t *json = json_loadb(request->str + start, request->len - start, flags, &cause);

	if (json)
		return json;
	if (start + strspn(request->str + start, " \t\r\n") == request->len)
		box_fail(error, BOX_INVALID_JSON, hint, "there are no arguments: standard input is empty");
	else if (g_str_has_prefix(request->str, "\xff\xfe") || g_str_has_prefix(request->str, "\xfe\xff"))
		box_fail(error, BOX_INVALID_JSON, hint, "the arguments are in UTF-16");
	else if (json_error_code(&cause) == json_error_numeric_overflow ||
		 json_error_code(&cause) == json_error_duplicate_key)
		box_fail(error, BOX_BAD_ARGUMENT, "correct that argument and call again",
			 "the arguments hold a mistake: %s", cause.text);
	else
		box_fail(error, BOX_INVALID_JSON, hint, "the arguments are not valid JSON: %s (line %d, column %d)",
			 cause.text, cause.line, cause.column);
	return NULL;
}

static json_t *read_arguments(GError **error)
{
	g_autoptr(GString) request =
		box_read_json_input(MAX_REQUEST, "write a large file in parts, with \"mode\": \"append\"", error);

	return request ? parse_request(request, error) : NULL;
}

int box_tool_call(const char *tool, box_tool_function *function, GError **error)
{
	json_auto_t *given = box_tool_check_chosen(tool, error) ? read_arguments(error) : NULL;
	json_auto_t *arguments = given ? box_tool_check(tool, given, error) : NULL;
	g_autoptr(BoxSpec) spec = arguments ? box_tool_spec(error) : NULL;
	json_auto_t *fields = spec ? function(spec, arguments, error) : NULL;

	box_tool_log(tool, arguments ? arguments : given, spec != NULL, *error);
	if (!fields)
		return BOX_EXIT_FAILURE;
	json_auto_t *result = json_pack("{sb}", "ok", true);

	json_object_update(result, fields);
	box_json_print(result);
	return box_json_bool(result, "ok") ? 0 : BOX_EXIT_FAILURE;
}
