/* Between UTF-8 and the character set that the caller names. Nothing here guesses one. */
#pragma once

#include "common/base/error.h"

#define CHARSET_HINT "name its character set in charset (--charset), such as gb18030 or windows-1252"

/* For one thread at a time. */
typedef struct charset Charset;

/* A NULL name stands for UTF-8. */
struct charset *charset_open(const char *name, GError **error);
void charset_free(struct charset *charset);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Charset, charset_free)

/* "UTF-16LE" or "UTF-16BE" if a file starts with that one's byte-order mark, which decodes as U+FEFF; else NULL. */
const char *charset_of_mark(const char *start, size_t length);

/* Opens that set, which charset_open refuses: its line ends can be found only after decoding. NULL without a mark. */
struct charset *charset_open_marked(const char *start, size_t length);

/* The same for an open file, whose offset stays. */
struct charset *charset_open_marked_file(int fd);

/* As it was given, so NULL if none was. */
const char *charset_name(const struct charset *charset);
bool charset_is_utf8(const struct charset *charset);

/*
 * These two convert a stream, a piece at a time, and append to `output`. A character may span pieces, but not the
 * `last` one, after which another stream may start.
 */

/* Returns false if U+FFFD had to stand in for some bytes. */
bool charset_decode(struct charset *charset, const char *bytes, size_t length, bool last, GString *output);

/* Fails on a character that the set lacks. For UTF-8 the bytes pass as they are. */
bool charset_encode(struct charset *charset, const char *text, size_t length, bool last, GString *output,
		    GError **error);

/* Drops what is held of an unfinished stream that was being decoded. */
void charset_restart(struct charset *charset);
