/*
 * An entry is its kind's byte, and its name with a NUL. One that is recorded goes on with its mode, mtime, uid and gid,
 * and then:
 *
 *	a file        hash, size, inode, ctime
 *	a directory   hash
 *	a link        its target, with a NUL
 *
 * Numbers are little-endian. A mode has 2 bytes, an id 4, a size and an inode 8, and a time 8 of seconds and 4 of
 * nanoseconds.
 */
#include "box-checkpoint/store/entry.h"

const char *entry_skip_reason(const struct entry *entry)
{
	switch (entry->kind) {
	case ENTRY_EXCLUDED:
		return "excluded";
	case ENTRY_UNREADABLE:
		return "unreadable";
	case ENTRY_CHANGING:
		return "changing";
	case ENTRY_SPECIAL:
		return "special";
	case ENTRY_TOO_DEEP:
		return "too_deep";
	default:
		return NULL;
	}
}

bool entry_alike(const struct entry *a, const struct entry *b)
{
	return a->kind == b->kind && a->mode == b->mode && (a->kind != ENTRY_FILE || hash_equal(&a->hash, &b->hash)) &&
	       (a->kind != ENTRY_LINK || g_str_equal(a->target, b->target));
}

static void put(GString *bytes, const void *from, size_t length)
{
	g_string_append_len(bytes, from, (gssize)length);
}

static void put_number(GString *bytes, guint64 number, size_t width)
{
	number = GUINT64_TO_LE(number);
	put(bytes, &number, width);
}

static void put_time(GString *bytes, struct timespec time)
{
	put_number(bytes, time.tv_sec, 8);
	put_number(bytes, time.tv_nsec, 4);
}

void entry_encode(const struct entry *entry, GString *bytes)
{
	put_number(bytes, entry->kind, 1);
	put(bytes, entry->name, strlen(entry->name) + 1);
	if (entry_skip_reason(entry))
		return;
	put_number(bytes, entry->mode, 2);
	put_time(bytes, entry->mtime);
	put_number(bytes, entry->uid, 4);
	put_number(bytes, entry->gid, 4);
	if (entry->kind == ENTRY_LINK)
		put(bytes, entry->target, strlen(entry->target) + 1);
	if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_DIRECTORY)
		put(bytes, &entry->hash, sizeof(entry->hash));
	if (entry->kind == ENTRY_FILE) {
		put_number(bytes, entry->size, 8);
		put_number(bytes, entry->inode, 8);
		put_time(bytes, entry->ctime);
	}
}

struct reader {
	const char *at, *end;
	bool failed;
};

static void take(struct reader *reader, void *to, size_t length)
{
	reader->failed |= (size_t)(reader->end - reader->at) < length;
	if (reader->failed)
		return;
	memcpy(to, reader->at, length);
	reader->at += length;
}

static guint64 take_number(struct reader *reader, size_t width)
{
	guint64 number = 0;

	take(reader, &number, width);
	return GUINT64_FROM_LE(number);
}

static struct timespec take_time(struct reader *reader)
{
	struct timespec time;

	time.tv_sec = (time_t)take_number(reader, 8);
	time.tv_nsec = (long)take_number(reader, 4);
	reader->failed |= time.tv_nsec >= 1000000000;
	return time;
}

static const char *take_string(struct reader *reader)
{
	const char *start = reader->at, *nul = memchr(start, 0, reader->end - start);

	reader->failed |= !nul || nul == start;
	if (reader->failed)
		return "";
	reader->at = nul + 1;
	return start;
}

static void take_details(struct reader *reader, struct entry *entry)
{
	entry->mode = take_number(reader, 2);
	entry->mtime = take_time(reader);
	entry->uid = take_number(reader, 4);
	entry->gid = take_number(reader, 4);
	if (entry->kind == ENTRY_LINK)
		entry->target = take_string(reader);
	else if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_DIRECTORY)
		take(reader, &entry->hash, sizeof(entry->hash));
	else if (entry->kind != ENTRY_FIFO)
		reader->failed = true;
	if (entry->kind == ENTRY_FILE) {
		entry->size = take_number(reader, 8);
		entry->inode = take_number(reader, 8);
		entry->ctime = take_time(reader);
	}
	reader->failed |= entry->mode > 07777;
}

static bool is_proper_name(const char *name)
{
	return !strchr(name, '/') && !g_str_equal(name, ".") && !g_str_equal(name, "..");
}

bool entry_decode_all(const char *bytes, size_t length, GArray *entries)
{
	struct reader reader = { bytes, bytes + length, false };

	while (reader.at < reader.end) {
		const char *previous = entries->len ? g_array_index(entries, struct entry, entries->len - 1).name : "";
		struct entry entry = { .kind = take_number(&reader, 1) };

		entry.name = take_string(&reader);
		if (!entry_skip_reason(&entry))
			take_details(&reader, &entry);
		if (reader.failed || !is_proper_name(entry.name) || strcmp(previous, entry.name) >= 0)
			return false;
		g_array_append_val(entries, entry);
	}
	return true;
}
