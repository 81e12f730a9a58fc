/*
 * The buffer holds lines kept for context, then lines to search, then the start of a line that is yet to be read whole.
 * A file is read rather than mapped, since a command may truncate it at any moment.
 */
#include "box-fs/search/lines.h"
#include "box-fs/encoding-check.h"
#include "box-fs/encoding.h"
#include "box-fs/search/scan.h"

#include <errno.h>
#include <stdint.h>
#include <unistd.h>

enum {
	WINDOW = 128 << 10,
	CACHE_LINE = 64,
	LINE_MAX_BYTES = LINE_MAX_MIB << 20,
};

struct file {
	struct line_search *search;
	int fd;
	off_t size, offset;
	size_t kept, held; /* the lengths of the context, and of all that the buffer holds */
	bool at_end, binary, after_cr, in_long_line;
	size_t counted;      /* newlines are counted up to here, */
	guint64 line_number; /* where this line starts */
	guint64 last_shown, matches;
	int context_owed;
	struct charset *charset; /* the search's, or that of the file's byte-order mark */
	GString *decoded;        /* read ahead; NULL for UTF-8 */
	bool undecoded;
	struct text_scan scan;
};

static bool report(struct file *file, enum finding_kind kind, guint64 number)
{
	return file->search->found(file->search->data, &(struct finding){ kind, number, "", 0, 0 });
}

static guint64 number_of(struct file *file, const char *line)
{
	file->line_number += count_newlines(file->search->buffer + file->counted, line);
	file->counted = line - file->search->buffer;
	return file->line_number;
}

/* Turns CRLF and a lone CR into LF, and returns the new end. The LF of a CRLF may come in the next window. */
static char *unify_line_ends(struct file *file, char *text, char *end)
{
	char *out = text;

	while (text < end) {
		text += file->after_cr && *text == '\n';
		char *cr = memchr(text, '\r', end - text) ?: end;

		out = (char *)memmove(out, text, cr - text) + (cr - text);
		file->after_cr = cr < end;
		if (file->after_cr)
			*out++ = '\n';
		text = cr + file->after_cr;
	}
	return out;
}

/* As for grep(1), a NUL makes the file binary from this window on, and ends a line. Returns the bytes' new end. */
static char *inspect(struct file *file, char *bytes, char *end)
{
	*end = '\0';
	char *first = strchrnul(bytes, '\r');

	if (first + strlen(first) == end)
		return !file->binary && (first < end || file->after_cr) ? unify_line_ends(file, bytes, end) : end;
	file->binary = true;
	for (; first < end; first++)
		*first = *first ? *first : '\n';
	return end;
}

/* As read(2), but gives UTF-8. */
static ssize_t read_converted(struct file *file, char *place, size_t wanted)
{
	GString *decoded = file->decoded;

	for (ssize_t got = 1; got > 0 && decoded->len < wanted;) {
		if ((got = TEMP_FAILURE_RETRY(read(file->fd, place, wanted))) < 0)
			return -1;
		file->undecoded |= !charset_decode(file->charset, place, got, got == 0, decoded);
	}
	size_t length = MIN(wanted, decoded->len);

	memcpy(place, decoded->str, length);
	g_string_erase(decoded, 0, (gssize)length);
	return (ssize_t)length;
}

/* A byte-order mark of UTF-16 overrides the search's charset. */
static ssize_t read_text(struct file *file, char *place, size_t wanted)
{
	if (file->offset > 0)
		return file->decoded ? read_converted(file, place, wanted)
				     : TEMP_FAILURE_RETRY(read(file->fd, place, wanted));
	ssize_t got = TEMP_FAILURE_RETRY(read(file->fd, place, wanted));

	if (got <= 0)
		return got;
	file->charset = charset_open_marked(place, got) ?: file->charset;
	if (charset_is_utf8(file->charset))
		return got;
	file->decoded = g_string_new(NULL);
	file->undecoded = !charset_decode(file->charset, place, got, false, file->decoded);
	return read_converted(file, place, wanted);
}

/* Returns the place to read to. The kernel copies to the start of a cache line up to twice as fast as to others. */
static char *make_room(struct line_search *search, size_t held, size_t wanted)
{
	size_t offset = search->storage ? search->buffer - search->storage : 0;

	if (!search->storage || search->capacity < CACHE_LINE + held + wanted + 1 + SCAN_PADDING) {
		search->capacity = held + wanted + WINDOW;
		search->storage = g_realloc(search->storage, search->capacity);
	}
	search->buffer = search->storage + -((uintptr_t)search->storage + held) % CACHE_LINE;
	memmove(search->buffer, search->storage + offset, held);
	return search->buffer + held;
}

/* Most files are small and have no match, and need no second look. */
static bool is_plainly_no_match(const struct file *file, const char *bytes, size_t length)
{
	return file->offset == 0 && file->at_end && !file->decoded && !file->search->beyond_ascii &&
	       !matcher_may_find(file->search->matcher, bytes, bytes + length);
}

static bool read_window(struct file *file)
{
	struct line_search *search = file->search;
	/* Reading as much as is held keeps the cost of a long line linear. */
	size_t wanted = MIN(MAX(WINDOW, file->held), LINE_MAX_BYTES + 1 - (file->held - file->kept));

	char *fresh = make_room(search, file->held, wanted);
	ssize_t length = read_text(file, fresh, wanted);

	if (length < 0) {
		report(file, MISSED_UNREADABLE, errno);
		return false;
	}
	file->at_end = length == 0 || ((size_t)length < wanted && file->offset + length == file->size);
	if (search->beyond_ascii && !file->decoded)
		text_scan_add(&file->scan, fresh, length);
	size_t kept = is_plainly_no_match(file, fresh, length) ? 0 : inspect(file, fresh, fresh + length) - fresh;

	if (file->offset == 0 && starts_with_bom(fresh, kept)) {
		kept -= strlen(BOM);
		memmove(fresh, fresh + strlen(BOM), kept);
	}
	file->held += kept;
	file->offset += length;
	return search->progressed(search->data, length);
}

/* Goes back *count lines, or to `limit`, and sets *count to how many that was. */
static const char *lines_back(const char *limit, const char *line, guint64 *count)
{
	guint64 gone = 0;

	for (; gone < *count && line > limit; gone++) {
		const char *before = memrchr(limit, '\n', line - 1 - limit);

		line = before ? before + 1 : limit;
	}
	*count = gone;
	return line;
}

static bool show(struct file *file, enum finding_kind kind, guint64 number, struct line line)
{
	file->last_shown = number;
	return file->search->found(file->search->data,
				   &(struct finding){ kind, number, line.start, line.end - line.start, line.match_at });
}

static bool show_context(struct file *file, const char *text, const char *end, guint64 number, guint64 count)
{
	for (; count > 0 && text < end; count--) {
		struct line line = { text, memchr(text, '\n', end - text), 0 };

		if (!show(file, FOUND_CONTEXT, number++, line))
			return false;
		text = line.end + 1;
	}
	return true;
}

/* `text` follows the last line shown. */
static bool show_owed_context(struct file *file, const char *text, const char *end)
{
	guint64 before = file->last_shown;
	bool go_on = file->binary || show_context(file, text, end, before + 1, file->context_owed);

	file->context_owed -= (int)(file->last_shown - before);
	return go_on;
}

static bool take_match(struct file *file, struct line line)
{
	file->matches++;
	if (file->search->wanted != WANT_LINES)
		return file->search->wanted == WANT_COUNTS;
	if (file->binary) {
		report(file, FOUND_BINARY, 0);
		return false;
	}
	guint64 number = number_of(file, line.start);
	guint64 count = MIN((guint64)file->search->context, number - file->last_shown - 1);
	const char *first = lines_back(file->search->buffer, line.start, &count);

	file->context_owed = file->search->context;
	return show_context(file, first, line.start, number - count, count) && show(file, FOUND_MATCH, number, line);
}

static bool search_window(struct file *file, const char *text, const char *end)
{
	for (struct line line;; text = line.end + 1) {
		enum verdict verdict = matcher_find(file->search->matcher, text, end, &line);

		if (verdict == NO_MATCH)
			return show_owed_context(file, text, end);
		if (!show_owed_context(file, text, verdict == MATCH ? line.start : line.end + 1))
			return false;
		if (verdict == MATCH ? !take_match(file, line)
				     : !report(file, MISSED_HARD_LINE, number_of(file, line.start)))
			return false;
	}
}

/* Keeps the context that precedes `searched_end`, and all that follows. */
static void slide(struct file *file, const char *searched_end)
{
	char *buffer = file->search->buffer;
	guint64 count = file->search->context;
	const char *context = lines_back(buffer, searched_end, &count);

	while (searched_end - context > LINE_MAX_BYTES + 1)
		context = (const char *)rawmemchr(context, '\n') + 1;
	number_of(file, searched_end);
	file->counted = file->kept = searched_end - context;
	file->held -= context - buffer;
	memmove(buffer, context, file->held);
}

/* No context reaches across a line that is too long. */
static bool drop_long_line(struct file *file)
{
	file->in_long_line = true;
	file->kept = file->held = file->counted = 0;
	file->context_owed = 0;
	return report(file, MISSED_LONG_LINE, file->line_number++);
}

static void skip_rest_of_long_line(struct file *file)
{
	char *buffer = file->search->buffer;
	const char *newline = memchr(buffer, '\n', file->held);

	file->in_long_line = !newline;
	file->held = newline ? file->held - (newline + 1 - buffer) : 0;
	if (newline)
		memmove(buffer, newline + 1, file->held);
}

/* Returns whether there is more to do. */
static bool search_what_is_held(struct file *file)
{
	char *buffer = file->search->buffer, *text = buffer + file->kept;

	if (file->in_long_line)
		skip_rest_of_long_line(file);
	if (file->at_end && file->held > file->kept && buffer[file->held - 1] != '\n')
		buffer[file->held++] = '\n';
	char *last_newline = memrchr(text, '\n', file->held - file->kept);

	if (!last_newline)
		return !file->at_end && (file->held - file->kept <= LINE_MAX_BYTES || drop_long_line(file));
	if (!search_window(file, text, last_newline + 1) || file->at_end)
		return false;
	slide(file, last_newline + 1);
	return true;
}

void search_lines(struct line_search *search, int fd, off_t size)
{
	struct file file = { .search = search, .fd = fd, .size = size, .line_number = 1, .charset = search->charset };

	charset_restart(search->charset);
	while (read_window(&file) && search_what_is_held(&file))
		continue;
	if (!file.binary &&
	    (file.undecoded || (file.at_end ? text_scan_end(&file.scan) : file.scan.kind) == TEXT_OTHER))
		report(&file, FOUND_UNDECODED, 0);
	if (search->wanted != WANT_LINES && file.matches > 0)
		report(&file, FOUND_COUNT, file.matches);
	if (file.decoded)
		g_string_free(file.decoded, TRUE);
	if (file.charset != search->charset)
		charset_free(file.charset);
}
