#include "common/client/session-record.h"

#include "common/base/directory-id.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/keeper.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* After the heading, a line for each dropped record that the defaults must not replace: its key's start and a mark. */
#define DROPPED "dropped"
#define DROPPED_HEADING "version 1\n"

#define NOTICE_SUFFIX ".notice"

enum {
	VERSION = 1,
	MAX_FILE = 16 << 20,
	MOST_RECORDS = 1024,
	RECORDS_AFTER_PRUNING = 768,
	KEY_LENGTH = 32,
	DROPPED_KEY_LENGTH = 16,
	DROPPED_LINE_LENGTH = DROPPED_KEY_LENGTH + 3,
	MOST_DROPPED = 65536,
	HAD_WORKSPACE = 'w',
	WAS_CONFINED = 'r', /* read-only, or with its network narrowed by a flag */
};

/* A session's files have the name of its socket, with other suffixes. */
static char *with_suffix(const char *name, const char *suffix)
{
	return g_strdup_printf("%.*s%s", KEY_LENGTH, name, suffix);
}

static char *file_name(const struct box_spec *spec, const char *suffix)
{
	g_autofree char *socket_name = box_keeper_socket_name(spec->tenant, spec->session);

	return with_suffix(socket_name, suffix);
}

static char *records_path(const struct box_spec *spec)
{
	return g_build_filename(spec->private_path, "sessions", NULL);
}

char *box_record_path(const struct box_spec *spec, const char *suffix)
{
	g_autofree char *directory = records_path(spec), *name = file_name(spec, suffix);

	return g_build_filename(directory, name, NULL);
}

int box_records_lock(const struct box_spec *spec, GError **error)
{
	g_autofree char *path = records_path(spec);
	BOX_AUTO_FD int records = box_open_private_directory(path, error);

	if (records < 0 || TEMP_FAILURE_RETRY(flock(records, LOCK_EX)) == 0)
		return g_steal_fd(&records);
	box_fail_errno(error, "cannot lock %s", path);
	return -1;
}

static int open_if_present(const struct box_spec *spec)
{
	g_autofree char *path = records_path(spec);

	return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int lock_if_present(const struct box_spec *spec)
{
	BOX_AUTO_FD int records = open_if_present(spec);

	return records >= 0 && TEMP_FAILURE_RETRY(flock(records, LOCK_EX)) == 0 ? g_steal_fd(&records) : -1;
}

/* With NULL, errno is ENOENT only if there is no such file. */
static json_t *read_record(int records, const char *name)
{
	g_autoptr(GString) text = box_read_at(records, name, MAX_FILE);
	json_auto_t *record = text ? json_loadb(text->str, text->len, 0, NULL) : NULL;

	if (text)
		errno = EINVAL;
	return box_json_int(record, "version") == VERSION ? json_incref(record) : NULL;
}

/* The directory is locked, so one name for the draft will do, and a killed writer leaves no pile of them. */
static bool replace_file(int records, const char *name, const char *text)
{
	BOX_AUTO_FD int fd = openat(records, "draft", O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd >= 0 && box_write_all(fd, text, strlen(text)) && renameat(records, "draft", records, name) == 0;
}

static GString *read_dropped(int records)
{
	GString *dropped = box_read_at(records, DROPPED, MAX_FILE);

	return dropped ? dropped : g_string_new(DROPPED_HEADING);
}

static const char *find_dropped(const GString *dropped, const char *name)
{
	g_autofree char *start = g_strdup_printf("\n%.*s ", DROPPED_KEY_LENGTH, name);
	const char *found = strstr(dropped->str, start);

	return found && strnlen(found + 1, DROPPED_LINE_LENGTH) == DROPPED_LINE_LENGTH ? found + 1 : NULL;
}

static bool erase_dropped(GString *dropped, const char *name)
{
	const char *line = find_dropped(dropped, name);

	if (line)
		g_string_erase(dropped, line - dropped->str, DROPPED_LINE_LENGTH);
	return line != NULL;
}

static bool check_not_dropped(int records, const char *name, const struct box_spec *spec, GError **error)
{
	g_autoptr(GString) dropped = read_dropped(records);
	const char *line = find_dropped(dropped, name);
	bool needs_profile = line && line[DROPPED_KEY_LENGTH + 1] != HAD_WORKSPACE;

	if (!line || (box_json_contains(spec->given, "workspace") &&
		      (!needs_profile || box_json_contains(spec->given, "profile"))))
		return true;
	return box_fail(error, BOX_SESSION_CONFLICT,
			needs_profile ? "give -w and --profile, or free the name with `box session stop`"
				      : "give -w, or free the name with `box session stop`",
			"the settings of the session \"%s\" were dropped to make room for those of newer sessions",
			spec->session);
}

bool box_record_load(const struct box_spec *spec, json_t **record, GError **error)
{
	g_autofree char *name = file_name(spec, BOX_RECORD_SUFFIX), *path = box_record_path(spec, BOX_RECORD_SUFFIX);
	BOX_AUTO_FD int records = open_if_present(spec);

	*record = NULL;
	if (records < 0)
		return errno == ENOENT || errno == ENOTDIR || box_fail_errno(error, "cannot read %s", path);
	*record = read_record(records, name);
	if (*record || spec->automatic)
		return true;
	if (errno == ENOENT)
		return check_not_dropped(records, name, spec, error);
	return box_fail(error, BOX_SESSION_CONFLICT, "clear it with `box session stop`",
			"the record of the session \"%s\", %s, is damaged or from a later version of box",
			spec->session, path);
}

bool box_record_has_workspace(const json_t *record, const struct box_spec *spec)
{
	const char *path = box_json_string(record, "workspace");
	const char *id = box_json_string(json_object_get(record, "directories"), spec->workspace_target);

	/* The default workspace is whatever is at its path. */
	if (!box_json_contains(json_object_get(record, "given"), "workspace") && g_strcmp0(path, spec->workspace) == 0)
		return true;
	return box_same_directory(id, path, box_json_string(spec->directories, spec->workspace_target),
				  spec->workspace);
}

/* The directory is locked. `old` may be NULL. */
static bool save(int records, const struct box_spec *spec, const json_t *old, json_t *state, GError **error)
{
	g_autofree char *name = file_name(spec, BOX_RECORD_SUFFIX), *skills = file_name(spec, BOX_SKILLS_SUFFIX);
	json_auto_t *record = json_pack("{si sb sO}", "version", VERSION, "automatic", spec->automatic, "directories",
					spec->directories);

	json_object_update_new(record, box_spec_to_json(spec, BOX_SPEC_RECORDED));
	json_object_update_new(record, state);
	if (json_equal(old, record)) {
		utimensat(records, name, NULL, 0);
		return true;
	}
	if (old && !box_record_has_workspace(old, spec))
		unlinkat(records, skills, 0);
	g_autofree char *text = box_json_dump(record);

	return replace_file(records, name, text) ||
	       box_fail_errno(error, "cannot record the session \"%s\" in %s", spec->session, spec->private_path);
}

bool box_record_save_started(const struct box_spec *spec, GError **error)
{
	g_autofree char *name = file_name(spec, BOX_RECORD_SUFFIX);
	BOX_AUTO_FD int records = box_records_lock(spec, error);
	json_auto_t *old = records < 0 ? NULL : read_record(records, name);

	return records >= 0 && save(records, spec, old, json_pack("{sb}", "started", true), error);
}

static bool is_running(const char *name)
{
	g_autofree char *socket_name = with_suffix(name, ".sock");
	BOX_AUTO_FD int fd = box_keeper_connect(socket_name, NULL);

	return fd >= 0;
}

bool box_record_save_asleep(const struct box_spec *spec, bool *lost, GError **error)
{
	g_autofree char *name = file_name(spec, BOX_RECORD_SUFFIX);
	BOX_AUTO_FD int records = box_records_lock(spec, error);

	*lost = false;
	if (records < 0 || is_running(name))
		return records >= 0;
	json_auto_t *old = read_record(records, name);
	bool started = box_json_bool(old, "started") && box_record_has_workspace(old, spec);

	*lost = started && !box_json_bool(old, "told");
	if (!save(records, spec, old, json_pack("{sb sb}", "started", started, "told", started), error))
		return false;
	box_close_fd(&records);
	if (!old)
		box_records_prune(spec);
	return true;
}

void box_record_leave_notice(const struct box_spec *spec, const char *text)
{
	g_autofree char *record = file_name(spec, BOX_RECORD_SUFFIX), *name = file_name(spec, NOTICE_SUFFIX);
	json_auto_t *notice =
		json_pack("{si ss? so}", "version", VERSION, "tenant", spec->tenant, "text", box_json_text(text));
	g_autofree char *content = box_json_dump(notice);
	BOX_AUTO_FD int records = lock_if_present(spec);

	if (records >= 0 && faccessat(records, record, F_OK, 0) == 0)
		replace_file(records, name, content);
}

char *box_record_take_notice(const struct box_spec *spec)
{
	g_autofree char *name = file_name(spec, NOTICE_SUFFIX);
	BOX_AUTO_FD int records = open_if_present(spec);
	json_auto_t *notice = records < 0 ? NULL : read_record(records, name);

	return notice && unlinkat(records, name, 0) == 0 ? g_strdup(box_json_string(notice, "text")) : NULL;
}

static bool remove_files(int records, const char *name)
{
	g_autofree char *record = with_suffix(name, BOX_RECORD_SUFFIX), *skills = with_suffix(name, BOX_SKILLS_SUFFIX);
	g_autofree char *notice = with_suffix(name, NOTICE_SUFFIX);
	bool had_skills = unlinkat(records, skills, 0) == 0;

	unlinkat(records, notice, 0);
	return unlinkat(records, record, 0) == 0 || had_skills;
}

struct entry {
	const char *name;
	gint64 used_at;
	bool automatic;
	char mark; /* for its line among the dropped; 0 if the defaults can replace it */
};

static gint64 last_use(int records, const char *name)
{
	struct stat st;

	return fstatat(records, name, &st, 0) < 0 ? 0 : st.st_mtim.tv_sec * G_USEC_PER_SEC + st.st_mtim.tv_nsec / 1000;
}

static struct entry read_entry(int records, const char *name)
{
	json_auto_t *record = read_record(records, name);
	const json_t *given = json_object_get(record, "given");
	struct entry entry = { name, last_use(records, name), box_json_bool(record, "automatic"), 0 };

	if (entry.automatic)
		return entry;
	if (!box_json_bool(record, "workspace_writable") ||
	    (box_json_contains(given, "allow_hosts") && !box_json_bool(record, "network")))
		entry.mark = WAS_CONFINED;
	else if (box_json_contains(given, "workspace"))
		entry.mark = HAD_WORKSPACE;
	return entry;
}

/* Those that box named go first, since their settings come with every call. */
static int compare_worth(const void *a, const void *b)
{
	const struct entry *first = a, *second = b;

	if (first->automatic != second->automatic)
		return first->automatic ? -1 : 1;
	return (first->used_at > second->used_at) - (first->used_at < second->used_at);
}

/* Their names are stored first, so that a crash in between forgets none. */
static void drop(int records, const GArray *entries)
{
	g_autoptr(GString) dropped = read_dropped(records);
	gssize heading = strlen(DROPPED_HEADING);

	for (guint i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		erase_dropped(dropped, entry->name);
		if (entry->mark)
			g_string_append_printf(dropped, "%.*s %c\n", DROPPED_KEY_LENGTH, entry->name, entry->mark);
	}
	gssize excess = (gssize)dropped->len - heading - (gssize)MOST_DROPPED * DROPPED_LINE_LENGTH;

	if (excess > 0)
		g_string_erase(dropped, heading, excess);
	if (!replace_file(records, DROPPED, dropped->str))
		return;
	for (guint i = 0; i < entries->len; i++)
		remove_files(records, g_array_index(entries, struct entry, i).name);
}

void box_records_prune(const struct box_spec *spec)
{
	BOX_AUTO_FD int records = lock_if_present(spec);
	g_autoptr(GPtrArray) names = records < 0 ? NULL : box_list_runtime_directory(records, BOX_RECORD_SUFFIX);

	if (!names || names->len <= MOST_RECORDS)
		return;
	g_autofree char *runtime = box_runtime_path(), *own = file_name(spec, BOX_RECORD_SUFFIX);
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));

	for (guint i = 0; i < names->len; i++) {
		const char *name = names->pdata[i];
		g_autofree char *socket_path = g_strdup_printf("%s/%.*s.sock", runtime, KEY_LENGTH, name);

		if (!g_str_equal(name, own) && access(socket_path, F_OK) < 0)
			g_array_append_vals(entries, (struct entry[]){ read_entry(records, name) }, 1);
	}
	if (entries->len <= RECORDS_AFTER_PRUNING)
		return;
	g_array_sort(entries, compare_worth);
	drop(records, g_array_set_size(entries, entries->len - RECORDS_AFTER_PRUNING));
}

bool box_record_forget(const struct box_spec *spec)
{
	g_autofree char *name = file_name(spec, "");
	BOX_AUTO_FD int records = lock_if_present(spec);

	if (records < 0)
		return false;
	g_autoptr(GString) dropped = read_dropped(records);
	bool was_dropped = erase_dropped(dropped, name) && replace_file(records, DROPPED, dropped->str);

	return remove_files(records, name) || was_dropped;
}

void box_records_forget_all(const struct box_spec *spec)
{
	BOX_AUTO_FD int records = lock_if_present(spec);
	g_autoptr(GPtrArray) names = records < 0 ? NULL : box_list_directory(records);

	for (guint i = 0; names && i < names->len; i++) {
		json_auto_t *record = spec->tenant ? read_record(records, names->pdata[i]) : NULL;

		if (g_strcmp0(box_json_string(record, "tenant"), spec->tenant) == 0)
			unlinkat(records, names->pdata[i], 0);
	}
}

json_t *box_records_list(const struct box_spec *spec)
{
	BOX_AUTO_FD int records = open_if_present(spec);
	g_autoptr(GPtrArray) names = records < 0 ? NULL : box_list_runtime_directory(records, BOX_RECORD_SUFFIX);
	json_t *found = json_array();

	for (guint i = 0; names && i < names->len; i++) {
		json_t *record = read_record(records, names->pdata[i]);
		g_autofree char *used_at = box_timestamp(last_use(records, names->pdata[i]));

		json_object_set_new(record, "last_used_at", json_string(used_at));
		if (record)
			json_array_append_new(found, record);
	}
	return found;
}
