/* A file's text as UTF-8, from a line and a column on. */
#pragma once

#include "box-fs/lines.h"

typedef struct text_reader {
	struct lines lines;
	struct charset *charset; /* of the pieces of lines */
	gint64 skip;             /* characters of the current line that are still to be passed over */
	struct piece piece;      /* the latest */
} TextReader;

/* Both numbers count from 1. A byte-order mark is passed over; that of UTF-16 overrules `charset`, which may be NULL.
 */
struct text_reader *text_reader_open(int fd, const char *name, const char *charset, gint64 line, gint64 column,
				     GError **error);
void text_reader_free(struct text_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TextReader, text_reader_free)

/* Appends the next piece of a line, without its end, and sets *lossy if some did not decode. False at the file's end.
 */
bool text_reader_next(struct text_reader *reader, GString *text, bool *lossy);
