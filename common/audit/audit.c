#include "common/audit/audit.h"

#include "common/audit/mask.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/rights.h"
#include "common/base/text.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"
#include "common/settings/setting.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static char *failure;
static json_t *scope;
static bool has_written;

char *box_audit_directory(const char *private_path)
{
	return g_build_filename(private_path, "log", NULL);
}

char *box_audit_file_name(int age)
{
	return age ? g_strdup_printf("audit.%d.jsonl", age) : g_strdup("audit.jsonl");
}

static int open_directory(const char *path, GError **error)
{
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	BOX_AUTO_FD int fd = open(path, flags);
	struct stat st;

	if (fd < 0 && errno == ENOENT) {
		g_autofree char *parent = g_path_get_dirname(path);

		if (g_mkdir_with_parents(parent, 0755) == 0 && (mkdir(path, 0700) == 0 || errno == EEXIST))
			fd = open(path, flags);
	}
	if (fd < 0 || fstat(fd, &st) < 0 || ((st.st_mode & 077) && fchmod(fd, 0700) < 0)) {
		box_fail_errno(error, "cannot use the directory %s", path);
		return -1;
	}
	return g_steal_fd(&fd);
}

bool box_audit_prepare(const char *private_path, GError **error)
{
	g_autofree char *path = box_audit_directory(private_path);
	g_auto(BoxRights) rights = { 0 };
	BOX_AUTO_FD int directory =
		box_act_as_nearest_owner(&rights, private_path, error) ? open_directory(path, error) : -1;

	return directory >= 0;
}

/* Oldest first, so that being killed half way leaves a gap in the numbers and loses nothing else. */
static bool rotate(int directory)
{
	for (int age = BOX_AUDIT_FILES - 1; age > 0; age--) {
		g_autofree char *from = box_audit_file_name(age - 1), *to = box_audit_file_name(age);

		if (renameat(directory, from, directory, to) < 0 && errno != ENOENT)
			return false;
	}
	return true;
}

static int open_current(int directory, struct stat *st)
{
	g_autofree char *name = box_audit_file_name(0);
	BOX_AUTO_FD int fd = openat(directory, name, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 || fstat(fd, st) < 0 ? -1 : g_steal_fd(&fd);
}

/* Past `ulimit -f`, a write would kill this process. */
static bool may_grow_to(size_t size)
{
	struct rlimit limit;
	bool allowed = getrlimit(RLIMIT_FSIZE, &limit) < 0 || size <= limit.rlim_cur;

	if (!allowed)
		errno = EFBIG;
	return allowed;
}

/* `line` starts with a newline, which is written only to end a line that was torn. */
static bool append(int directory, const char *line)
{
	size_t length = strlen(line);
	struct stat st;
	char last = '\n';

	if (TEMP_FAILURE_RETRY(flock(directory, LOCK_EX)) < 0)
		return false;
	BOX_AUTO_FD int fd = open_current(directory, &st);

	if (fd >= 0 && st.st_size + length > BOX_AUDIT_FILE_BYTES) {
		box_close_fd(&fd);
		fd = rotate(directory) ? open_current(directory, &st) : -1;
	}
	if (fd < 0 || !may_grow_to(st.st_size + length) || (st.st_size > 0 && pread(fd, &last, 1, st.st_size - 1) < 0))
		return false;
	return last == '\n' ? box_write_all(fd, line + 1, length - 1) : box_write_all(fd, line, length);
}

static void mask(json_t *value)
{
	g_autofree char *masked = json_is_string(value) ? box_mask_credentials(json_string_value(value)) : NULL;
	json_t *element;
	const char *key;
	size_t i;

	if (masked)
		json_string_set_nocheck(value, masked);
	json_array_foreach (value, i, element)
		mask(element);
	json_object_foreach (value, key, element)
		mask(element);
}

/* Returns whether anything was cut. */
static bool shorten(json_t *value)
{
	bool cut = json_array_size(value) > BOX_AUDIT_LIST_LENGTH;
	json_t *element;
	size_t i;

	if (json_string_length(value) > BOX_AUDIT_TEXT_BYTES) {
		const char *text = json_string_value(value);

		return json_string_setn_nocheck(value, text, box_utf8_floor(text, BOX_AUDIT_TEXT_BYTES)) == 0;
	}
	while (json_array_size(value) > BOX_AUDIT_LIST_LENGTH)
		json_array_remove(value, json_array_size(value) - 1);
	json_array_foreach (value, i, element)
		cut = shorten(element) || cut;
	return cut;
}

json_t *box_audit_rights(const struct box_spec *spec)
{
	json_t *mounts = json_array();

	for (guint i = 0; i < spec->mounts->len; i++) {
		const struct box_mount *mount = spec->mounts->pdata[i];
		g_autofree char *text =
			g_strjoin(":", mount->source, mount->target, mount->writable ? "rw" : "ro", NULL);

		json_array_append_new(mounts, box_json_text(text));
	}
	return json_pack("{so so sb ss so so*}", "workspace", box_json_text(spec->workspace), "profile",
			 box_json_text(spec->profile), "writable", spec->workspace_writable, "network",
			 box_network_name(spec->network_mode), "mounts", mounts, "secrets",
			 spec->secrets ? box_json_from_strv(spec->secrets) : NULL);
}

/* Masking comes first, since a cut could leave half of a credential that no longer looks like one. */
static json_t *make_record(const struct box_spec *spec, const char *kind, const json_t *fields)
{
	g_autofree char *now = box_timestamp(g_get_real_time());
	json_t *record = json_pack("{si ss ss so so}", "version", BOX_AUDIT_VERSION, "time", now, "kind", kind,
				   "tenant", box_json_text(spec->tenant), "session", box_json_text(spec->session));
	const char *key;
	json_t *value;
	bool cut = false;

	if (spec->profile)
		json_object_update_new(record, box_audit_rights(spec));
	json_object_update_new(record, json_deep_copy(fields));
	mask(record);
	json_object_foreach (record, key, value)
		cut = (!g_str_equal(key, "command") && shorten(value)) || cut;
	if (cut)
		json_object_set_new(record, "truncated", json_true());
	return record;
}

static bool write_line(const char *private_path, const json_t *record, GError **error)
{
	g_autofree char *text = box_json_dump(record);
	g_autofree char *line = g_strconcat("\n", text, "\n", NULL);
	g_autofree char *path = box_audit_directory(private_path);
	g_auto(BoxRights) rights = { 0 };
	BOX_AUTO_FD int directory =
		box_act_as_nearest_owner(&rights, private_path, error) ? open_directory(path, error) : -1;

	return directory >= 0 && (append(directory, line) || box_fail_errno(error, "cannot append in %s", path));
}

static bool write_record(const char *private_path, json_t *record, GError **error)
{
	json_auto_t *command = json_incref(json_object_get(record, "command"));
	const char *rest = json_string_value(command);
	size_t left = json_string_length(command);

	if (left <= BOX_AUDIT_COMMAND_BYTES)
		return write_line(private_path, record, error);
	for (int part = 1; left > 0; part++) {
		size_t length = left > BOX_AUDIT_COMMAND_BYTES ? box_utf8_floor(rest, BOX_AUDIT_COMMAND_BYTES) : left;

		json_object_set_new(record, "command", json_stringn_nocheck(rest, length));
		json_object_set_new(record, "part", json_integer(part));
		if (!write_line(private_path, record, error))
			return false;
		rest += length;
		left -= length;
	}
	return true;
}

void box_audit(const struct box_spec *spec, const char *kind, json_t *fields)
{
	json_auto_t *owned = fields;
	g_autoptr(GError) error = NULL;

	has_written = true;
	if (!spec->log || !spec->private_path)
		return;
	json_auto_t *record = make_record(spec, kind, owned);

	if (write_record(spec->private_path, record, &error) || failure)
		return;
	failure = g_strdup_printf("the audit log could not be written: %s", error->message);
	box_warn("%s", failure);
}

void box_audit_in(const char *tenant, const char *session, const char *kind, json_t *fields)
{
	g_autofree char *private_path = box_private_path();
	struct box_spec spec = { .private_path = private_path, .log = box_config_bool("log.enabled") };

	if (tenant)
		json_object_set_new(fields, "tenant", box_json_text(tenant));
	if (session)
		json_object_set_new(fields, "session", box_json_text(session));
	json_object_update_missing(fields, scope);
	box_audit(&spec, kind, fields);
}

void box_audit_set_scope(const struct box_spec *spec)
{
	json_decref(scope);
	scope = box_audit_rights(spec);
	json_object_set_new(scope, "tenant", box_json_text(spec->tenant));
	json_object_set_new(scope, "session", box_json_text(spec->session));
}

bool box_audit_has_scope(void)
{
	return scope != NULL;
}

bool box_audit_has_written(void)
{
	return has_written;
}

char *box_audit_take_failure(void)
{
	return g_steal_pointer(&failure);
}

json_t *box_audit_outcome(json_t *fields, const GError *error)
{
	json_object_set_new(fields, "outcome", json_string(error ? "failed" : "ok"));
	if (error) {
		json_auto_t *described = box_error_to_json(error);

		json_object_set(fields, "code", json_object_get(described, "code"));
		json_object_set(fields, "error", json_object_get(described, "error"));
	}
	return fields;
}

json_t *box_audit_refused(json_t *fields, const GError *error)
{
	json_object_set_new(box_audit_outcome(fields, error), "outcome", json_string("refused"));
	return fields;
}
