#include "box-fs/lines.h"

#include <errno.h>
#include <unistd.h>

/* Like read(2). Text grows by half at most on its way from UTF-16 to UTF-8, so there is room for it. */
static ssize_t read_wide(struct lines *lines, char *to)
{
	g_autoptr(GString) text = g_string_new(NULL);
	char bytes[sizeof(lines->buffer) / 4];

	for (ssize_t got = 1; got > 0 && text->len == 0;) {
		if ((got = TEMP_FAILURE_RETRY(read(lines->fd, bytes, sizeof(bytes)))) < 0)
			return -1;
		lines->lossy |= !charset_decode(lines->wide, bytes, got, got == 0, text);
	}
	memcpy(to, text->str, text->len);
	return (ssize_t)text->len;
}

static bool refill(struct lines *lines)
{
	size_t kept = lines->filled - lines->at;

	memmove(lines->buffer, lines->buffer + lines->at, kept);
	ssize_t got = lines->wide
			      ? read_wide(lines, lines->buffer + kept)
			      : TEMP_FAILURE_RETRY(read(lines->fd, lines->buffer + kept, sizeof(lines->buffer) - kept));

	if (got < 0)
		lines->cause = errno;
	lines->at = 0;
	lines->filled = kept + MAX(got, 0);
	return got > 0;
}

bool lines_remain(struct lines *lines)
{
	return lines->at < lines->filled || refill(lines);
}

bool lines_next(struct lines *lines, struct piece *piece)
{
	if (!lines_remain(lines))
		return false;
	if (lines->at + 1 == lines->filled && lines->buffer[lines->at] == '\r')
		refill(lines);
	const char *bytes = lines->buffer + lines->at;
	size_t left = lines->filled - lines->at, length = 0, ending;

	while (length < left && bytes[length] != '\n' && bytes[length] != '\r')
		length++;
	if (length + 1 < left)
		ending = bytes[length] == '\r' && bytes[length + 1] == '\n' ? 2 : 1;
	else /* a CR that ends the buffer waits for the next call, which can see whether an LF follows */
		ending = length < left && (bytes[length] == '\n' || length == 0);
	*piece = (struct piece){ bytes, length, ending };
	lines->at += length + ending;
	lines->passed += ending > 0;
	return true;
}

void lines_seek(struct lines *lines, gint64 number)
{
	struct piece piece;

	while (lines->passed < number - 1 && lines_next(lines, &piece))
		continue;
}
