#include "box-fs/text-reader.h"

#include "box-fs/encoding.h"

struct text_reader *text_reader_open(int fd, const char *name, const char *charset, gint64 line, gint64 column,
				     GError **error)
{
	g_autoptr(TextReader) reader = g_new0(struct text_reader, 1);
	struct lines *lines = &reader->lines;

	lines->fd = fd;
	lines->wide = charset_open_marked_file(fd);
	if (!(reader->charset = charset_open(lines->wide ? NULL : charset, error)))
		return NULL;
	if (lines_remain(lines) && starts_with_bom(lines->buffer, lines->filled))
		lines->at = strlen(BOM);
	if (!refuse_wide_text(lines->buffer, lines->filled, name, error))
		return NULL;
	lines_seek(lines, line);
	reader->skip = column - 1;
	return g_steal_pointer(&reader);
}

void text_reader_free(struct text_reader *reader)
{
	g_clear_pointer(&reader->lines.wide, charset_free);
	g_clear_pointer(&reader->charset, charset_free);
	g_free(reader);
}

bool text_reader_next(struct text_reader *reader, GString *text, bool *lossy)
{
	struct piece *piece = &reader->piece;
	size_t start = text->len, kept = start;

	if (!lines_next(&reader->lines, piece))
		return false;
	*lossy |= !charset_decode(reader->charset, piece->bytes, piece->length, piece->ending > 0, text);
	if (!piece->ending && !lines_remain(&reader->lines))
		*lossy |= !charset_decode(reader->charset, "", 0, true, text);
	*lossy |= reader->lines.lossy;
	for (; reader->skip > 0 && kept < text->len; reader->skip--)
		kept = g_utf8_next_char(text->str + kept) - text->str;
	g_string_erase(text, (gssize)start, (gssize)(kept - start));
	if (piece->ending)
		reader->skip = 0;
	return true;
}
