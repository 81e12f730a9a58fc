/* A file's lines, in pieces, so that memory depends on neither the file nor the line. LF, CRLF and CR end a line. */
#pragma once

#include "box-fs/charset.h"

/* Starts as zeros, but for `fd` and `wide`. */
struct lines {
	int fd;
	int cause;            /* the errno of a read that failed, which ends the file */
	struct charset *wide; /* unless NULL, the file is decoded from this before it is cut into lines */
	bool lossy;           /* some of that did not decode */
	gint64 passed;        /* line ends so far */
	size_t at, filled;
	char buffer[64 << 10];
};

/* `length` bytes of a line, followed by `ending` bytes of line end, which is 0 unless the line ends here. */
struct piece {
	const char *bytes;
	size_t length, ending;
};

/* Whether any byte is left. */
bool lines_remain(struct lines *lines);

/* False at the end of the file. The piece lasts until the next call of any of these. */
bool lines_next(struct lines *lines, struct piece *piece);

/* Goes to the start of a line, counted from 1, or to the end of the file. */
void lines_seek(struct lines *lines, gint64 number);
