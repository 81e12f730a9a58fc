#include "box-mcp/supervisor/log.h"

#include "box-mcp/servers/mask.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/settings/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
	LONGEST_FILE = 256 << 10,
	LONGEST_LINE = 2000,
	/* Far more is masked than is shown, so that the cut does not leave half a secret. */
	LONGEST_MASKED = 64 << 10,
	TAIL_LINES = 10,
};

static struct {
	const json_t *server;
	char *path, *older_path;
	int fd;
	off_t size;
	GString *partial; /* of stderr */
	GQueue tail;
} own = { .fd = -1 };

static char *log_path(const char *socket_name, bool older)
{
	g_autofree char *private = box_private_path();

	return g_strconcat(private, "/mcp-logs/", socket_name, older ? ".log.1" : ".log", NULL);
}

static bool open_file(void)
{
	own.fd = open(own.path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600);
	own.size = own.fd < 0 ? 0 : lseek(own.fd, 0, SEEK_END);
	return own.fd >= 0;
}

bool log_open(const char *socket_name, const json_t *server, GError **error)
{
	own.server = server;
	own.path = log_path(socket_name, false);
	own.older_path = log_path(socket_name, true);
	own.partial = g_string_new(NULL);
	g_autofree char *folder = g_path_get_dirname(own.path);
	BOX_AUTO_FD int directory = box_open_private_directory(folder, error);

	return directory >= 0 && (open_file() || box_fail_errno(error, "cannot open the log %s", own.path));
}

void log_close(void)
{
	box_close_fd(&own.fd);
	g_clear_pointer(&own.path, g_free);
	g_clear_pointer(&own.older_path, g_free);
	if (own.partial)
		g_string_free(g_steal_pointer(&own.partial), TRUE);
	log_forget_tail();
}

char *log_clean(const char *bytes, size_t length)
{
	g_autoptr(GString) text = g_string_new(NULL);

	box_append_utf8(text, bytes, MIN(length, LONGEST_MASKED));
	g_autofree char *masked = mask_secrets(own.server, text->str);

	g_string_assign(text, masked);
	if (text->len > LONGEST_LINE)
		g_string_append(g_string_truncate(text, box_utf8_floor(text->str, LONGEST_LINE)), " [cut]");
	return box_printable_line(text->str);
}

/* A full disk loses lines, and does not stop the server. */
static void store(const char *source, const char *clean)
{
	g_autofree char *now = box_timestamp(g_get_real_time());
	g_autofree char *line = g_strconcat(now, " ", source, ": ", clean, "\n", NULL);
	size_t length = strlen(line);

	if (own.size + length > LONGEST_FILE) {
		if (rename(own.path, own.older_path) < 0 && errno != ENOENT)
			return;
		box_close_fd(&own.fd);
		open_file();
	}
	own.size += (off_t)length;
	box_write_all(own.fd, line, length);
}

void log_line(const char *source, const char *line, size_t length)
{
	g_autofree char *clean = log_clean(line, length);

	store(source, clean);
}

void log_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *note = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	log_line("box", note, strlen(note));
}

void log_end_stderr(void)
{
	size_t length = own.partial->len - g_str_has_suffix(own.partial->str, "\r");

	if (length > 0) {
		g_queue_push_tail(&own.tail, log_clean(own.partial->str, length));
		store("stderr", g_queue_peek_tail(&own.tail));
	}
	if (own.tail.length > TAIL_LINES)
		g_free(g_queue_pop_head(&own.tail));
	g_string_truncate(own.partial, 0);
}

void log_stderr(const char *bytes, size_t length)
{
	for (const char *end = bytes + length; bytes < end;) {
		const char *newline = memchr(bytes, '\n', end - bytes);
		size_t piece = (newline ? newline : end) - bytes;

		g_string_append_len(own.partial, bytes, (gssize)MIN(piece, LONGEST_MASKED - own.partial->len));
		if (!newline)
			return;
		log_end_stderr();
		bytes = newline + 1;
	}
}

void log_append_tail(GString *message)
{
	if (own.tail.head)
		g_string_append(message, "; its last lines of stderr:");
	for (const GList *line = own.tail.head; line; line = line->next)
		g_string_append_printf(message, "\n  %s", (const char *)line->data);
}

void log_forget_tail(void)
{
	g_queue_clear_full(&own.tail, g_free);
}

static bool append_file(GString *text, const char *socket_name, bool older, GError **error)
{
	g_autofree char *path = log_path(socket_name, older);
	g_autoptr(GString) part = box_read_at(AT_FDCWD, path, 2 * (size_t)LONGEST_FILE);

	if (!part)
		return errno == ENOENT || box_fail_errno(error, "cannot read the log %s", path);
	box_append_utf8(text, part->str, part->len);
	return true;
}

char *log_read(const char *socket_name, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (!append_file(text, socket_name, true, error) || !append_file(text, socket_name, false, error))
		return NULL;
	return box_printable(text->str);
}

void log_remove(const char *socket_name)
{
	g_autofree char *path = log_path(socket_name, false), *older_path = log_path(socket_name, true);

	unlink(path);
	unlink(older_path);
}
