/* Keeps a change from leaving a file with text in two encodings. */
#pragma once

#include "box-fs/charset.h"

enum text_kind {
	TEXT_ASCII,
	TEXT_UTF8,
	TEXT_OTHER
};

/* What a stream of bytes has been so far. Starts as zeros. */
struct text_scan {
	enum text_kind kind;
	char tail[8]; /* the start of a UTF-8 character */
	size_t tail_length;
};

void text_scan_add(struct text_scan *scan, const char *bytes, size_t length);

/* A stream that ends inside a character is not UTF-8. */
enum text_kind text_scan_end(const struct text_scan *scan);

enum text_kind text_kind_of(const char *bytes, size_t length);

/* Fails if text of the kind `added`, written in `charset`, does not belong in a file of that kind. */
bool refuse_mixed_encodings(const char *name, enum text_kind file, enum text_kind added, const struct charset *charset,
			    GError **error);

/* The same for text that is to be appended to the open file, which is read only if need be. */
bool refuse_mixed_append(int fd, const char *name, enum text_kind added, struct charset *charset, GError **error);

/* For a file that is not in the named charset. Returns false. */
bool refuse_undecodable(const char *name, const struct charset *charset, GError **error);
