/*
 * How files travel between box and a remote box-init. box sends a batch of records and FILE_END. Only then does
 * box-init answer, with records and a FILE_END of its own. Numbers are little-endian. It uses libc alone.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

enum file_kind {
	FILE_END = 1, /* in an answer, the path is the text of the first failure to get or list, or empty */

	FILE_CLEAR,  /* remove a whole tree; a mount point is emptied */
	FILE_TARGET, /* make a mount's directory, with its parents */
	FILE_REMOVE, /* remove one entry; a directory that is not empty stays */
	FILE_PUT,    /* with content */
	FILE_GET,    /* answered by FILE_CONTENT, unless it is no longer a file or a symlink */
	FILE_LIST,   /* answered by FILE_LISTING and each FILE_ENTRY, unless all together have the digest in `number` */

	FILE_CONTENT, /* with content */
	FILE_LISTING, /* what follows replaces the last listing */
	FILE_ENTRY,
	FILE_DIGEST,  /* `number` is that of the listing */
	FILE_MOVED,   /* by FILE_PUT or FILE_REMOVE, to its name with CONFLICT_SUFFIX and `number` */
	FILE_REFUSED, /* a change of the kind in `flags` has failed, with the errno in `number` */
	FILE_NEWS,    /* unasked, between batches, and once for each listing: it is out of date */
};

enum {
	/* A file there whose ctime is not the record's has changed since the listing, and is moved aside. */
	FILE_AT_RISK = 1,

	GREATEST_DEPTH = 128,
};

#define CONFLICT_SUFFIX ".conflict-"

/* Followed by an absolute path, and then by any content: `size` bytes, which for a symlink are its target. */
struct file_record {
	uint16_t kind, flags;
	uint32_t path_length;
	uint32_t mode, uid, gid, mtime_nsec, ctime_nsec, unused;
	int64_t mtime, ctime, size;
	uint64_t number;
};

/* Leaves out the owner, and a directory's size and times. */
struct file_record file_record_of(enum file_kind kind, const struct stat *st);

void file_record_write(FILE *stream, struct file_record record, const char *path);
bool file_record_read(FILE *stream, struct file_record *record, char path[PATH_MAX]);

/* Call it between taking a file's stamp and reading it: a write within one tick of the last may leave the same stamp.
 */
void file_let_tick_pass(const struct stat *st);

/* Sends exactly `size` bytes. A file that has shrunk is padded, and the next round sees that it has changed. */
bool file_content_write(FILE *stream, int file, int64_t size);

/* Reads `size` bytes even if they cannot be written, and then fails with errno set. A `file` of -1 drops them. */
bool file_content_read(FILE *stream, int file, int64_t size);
