#include "box-exec/cli/log-reader.h"

#include "common/audit/audit.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

static void close_file(void *file)
{
	(void)fclose(file);
}

static bool is_newer(const struct stat *a, const struct stat *b)
{
	return a->st_mtime != b->st_mtime ? a->st_mtime > b->st_mtime : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

static struct stat stat_file(FILE *file)
{
	struct stat st = { 0 };

	fstat(fileno(file), &st);
	return st;
}

/* The times matter only if the known file has been deleted. */
static bool is_caught_up(const struct stat *known, const struct stat *st, int age)
{
	return box_same_file(st, known) || (known->st_ino && known->st_nlink == 0 && age > 0 && !is_newer(st, known));
}

static FILE *open_file(int directory, const char *name)
{
	int fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (!file)
		box_close_fd(&fd);
	return file;
}

static struct stat stat_current(int directory)
{
	g_autofree char *name = box_audit_file_name(0);
	struct stat st = { 0 };

	fstatat(directory, name, &st, AT_SYMLINK_NOFOLLOW);
	return st;
}

/* Oldest first. A rotation moves files the way that this goes, so it can show one twice but cannot hide one. */
static GPtrArray *open_until(int directory, const struct stat *known)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(close_file);
	struct stat previous = { 0 };

	for (int age = 0; age < BOX_AUDIT_FILES; age++) {
		g_autofree char *name = box_audit_file_name(age);
		FILE *file = open_file(directory, name);

		if (!file && errno == ENOENT)
			continue;
		if (!file)
			return NULL;
		struct stat st = stat_file(file);
		bool caught_up = is_caught_up(known, &st, age);

		if (caught_up || box_same_file(&st, &previous))
			close_file(file);
		else
			g_ptr_array_insert(files, 0, file);
		if (caught_up)
			break;
		previous = st;
	}
	return g_steal_pointer(&files);
}

/*
 * Adds the files that are newer than the last in `files`. It takes no lock, since a reader that was suspended with one
 * would hold up every command. Instead it starts again if a new file was begun meanwhile.
 */
static bool open_newer(const char *path, GPtrArray *files, GError **error)
{
	BOX_AUTO_FD int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	while (directory >= 0) {
		struct stat before = stat_current(directory);
		struct stat known = files->len ? stat_file(files->pdata[files->len - 1]) : (struct stat){ 0 };
		g_autoptr(GPtrArray) found = open_until(directory, &known);

		if (!found)
			break;
		struct stat after = stat_current(directory);

		if (box_same_file(&before, &after)) {
			g_ptr_array_extend_and_steal(files, g_steal_pointer(&found));
			return true;
		}
	}
	return box_fail_errno(error, "cannot read the audit log in %s", path);
}

static json_t *parse(const char *line, size_t length)
{
	json_auto_t *record = json_loadb(line, length, JSON_ALLOW_NUL, NULL);

	return box_json_int(record, "version") == BOX_AUDIT_VERSION && box_json_string(record, "time") &&
			       box_json_string(record, "kind")
		       ? json_incref(record)
		       : NULL;
}

/* Leaves the file before its last *wanted matches, and counts those off. */
static bool seek_back(const struct log_reader *reader, FILE *file, gint64 *wanted, GError **error)
{
	g_autoptr(GMappedFile) mapped = g_mapped_file_new_from_fd(fileno(file), FALSE, error);

	if (!mapped)
		return false;
	const char *text = g_mapped_file_get_contents(mapped);
	size_t end = g_mapped_file_get_length(mapped);

	while (end > 0 && *wanted > 0) {
		const char *newline = memrchr(text, '\n', end - 1), *line = newline ? newline + 1 : text;
		json_auto_t *record = parse(line, text + end - line);

		*wanted -= record && reader->matches(record);
		end = line - text;
	}
	return fseeko(file, (off_t)end, SEEK_SET) == 0 || box_fail_errno(error, "cannot read the audit log");
}

static bool seek_last(const struct log_reader *reader, const GPtrArray *files, GError **error)
{
	gint64 wanted = reader->last;

	for (guint i = files->len; wanted >= 0 && i-- > 0;)
		if (!seek_back(reader, files->pdata[i], &wanted, error))
			return false;
	return true;
}

/* In a file that is still `growing`, a line without its end is left for the next time. */
static bool show_rest(const struct log_reader *reader, FILE *file, bool growing, GError **error)
{
	g_autofree char *line = NULL;
	size_t room = 0, passed_over = 0;
	struct stat st;

	clearerr(file);
	if (fstat(fileno(file), &st) == 0 && st.st_size < ftello(file))
		(void)fseeko(file, 0, SEEK_SET);
	for (ssize_t length; !ferror(stdout) && (length = getline(&line, &room, file)) > 0;) {
		if (growing && line[length - 1] != '\n') {
			(void)fseeko(file, -length, SEEK_CUR);
			break;
		}
		json_auto_t *record = parse(line, length);

		passed_over += !record;
		if (record && reader->matches(record))
			reader->show(record);
	}
	if (ferror(file))
		return box_fail_errno(error, "cannot read the audit log");
	if (passed_over)
		box_warn("passed over %zu line%s of the log: torn, or from a newer box", passed_over,
			 passed_over == 1 ? "" : "s");
	return true;
}

/* Only the newest file stays open. */
static bool show_files(const struct log_reader *reader, GPtrArray *files, GError **error)
{
	for (; files->len > 1; g_ptr_array_remove_index(files, 0))
		if (!show_rest(reader, files->pdata[0], false, error))
			return false;
	return files->len == 0 || show_rest(reader, files->pdata[0], reader->follow, error);
}

/* Returns false when nobody reads stdout any more. */
static bool await_change(int changes)
{
	struct pollfd events[] = { { changes, POLLIN, 0 }, { STDOUT_FILENO, 0, 0 } };
	char discarded[4096];

	return fflush(stdout) == 0 && !ferror(stdout) && TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 &&
	       !events[1].revents && read(changes, discarded, sizeof(discarded)) > 0;
}

static int watch(const char *private_path, const char *path, GError **error)
{
	if (!box_audit_prepare(private_path, error))
		return -1;
	BOX_AUTO_FD int changes = inotify_init1(IN_CLOEXEC);

	if (changes < 0 ||
	    inotify_add_watch(changes, path, IN_MODIFY | IN_CREATE | IN_DELETE_SELF | IN_MOVE_SELF) < 0) {
		box_fail_errno(error, "cannot watch %s", path);
		return -1;
	}
	return g_steal_fd(&changes);
}

bool log_read(const struct log_reader *reader, GError **error)
{
	g_autofree char *private_path = box_private_path(), *path = box_audit_directory(private_path);
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(close_file);
	BOX_AUTO_FD int changes = reader->follow ? watch(private_path, path, error) : -1;

	if (reader->follow && changes < 0)
		return false;
	if (access(path, F_OK) < 0 && errno == ENOENT)
		return true;
	if (!open_newer(path, files, error) || !seek_last(reader, files, error) || !show_files(reader, files, error))
		return false;
	while (reader->follow && await_change(changes))
		if (!open_newer(path, files, error) || !show_files(reader, files, error))
			return false;
	return true;
}
