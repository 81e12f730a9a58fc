#include "box-exec/backends/remote/batch.h"

#include <glib-unix.h>
#include <sys/socket.h>

bool batch_finish(struct mirror *mirror, batch_taker *take, void *user, GError **error)
{
	g_autoptr(GError) failure = NULL;
	struct file_record record = { .kind = FILE_END };
	char path[PATH_MAX];

	file_record_write(mirror->out, record, "");
	fflush(mirror->out);
	while (!ferror(mirror->out) && !ferror(mirror->in) && file_record_read(mirror->in, &record, path)) {
		if (record.kind == FILE_END && failure) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		if (record.kind == FILE_END) {
			g_autofree char *text = g_utf8_make_valid(path, -1);

			return !*text || box_fail(error, BOX_FAILED, NULL, "%.400s", text);
		}
		if (record.kind == FILE_NEWS)
			mirror->is_watched = false;
		else if (take)
			take(mirror, &record, path, user, failure ? NULL : &failure);
		else
			break;
	}
	shutdown(fileno(mirror->in), SHUT_RDWR);
	return box_fail(error, BOX_SESSION_LOST, NULL, "the connection has ended");
}

void batch_explain_refusal(const struct file_record *record, const char *path, GError **error)
{
	const char *verb = record->flags == FILE_PUT ? "write" : record->flags == FILE_TARGET ? "make" : "remove";
	g_autofree char *name = g_utf8_make_valid(path, -1);

	if (!*error)
		box_fail(error, BOX_FAILED, NULL, "cannot %s %.200s in the sandbox: %s", verb, name,
			 g_strerror((guint8)record->number));
}

bool batch_has_news(const struct mirror *mirror)
{
	g_unix_set_fd_nonblocking(fileno(mirror->in), TRUE, NULL);
	bool has_news = ungetc(getc(mirror->in), mirror->in) != EOF;

	g_unix_set_fd_nonblocking(fileno(mirror->in), FALSE, NULL);
	clearerr(mirror->in);
	return has_news;
}

struct stamp stamp_of_record(const struct file_record *record)
{
	return stamp_of(&(struct stat){ .st_mode = record->mode,
					.st_size = record->size,
					.st_mtim = { record->mtime, record->mtime_nsec % NANOSECONDS },
					.st_ctim = { record->ctime, record->ctime_nsec } });
}
