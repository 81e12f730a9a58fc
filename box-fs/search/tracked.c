/* See gitformat-index(5). */
#include "box-fs/search/tracked.h"
#include "common/base/text.h"
#include "common/spec/git-files.h"

enum {
	EXTENSION_HEADER = 8,
	BITMAP_HEADER = 8,
	WORD = 8,
};

struct tracked {
	GStringChunk *names;
	GPtrArray *paths; /* sorted */
	size_t size;
};

/* An EWAH bitmap, read a bit at a time: a marker word gives a run of like words and the number of plain ones after. */
struct bitmap {
	const guchar *at, *end;
	guint64 run, plain_words, word;
	int bits_left;
	bool run_bit;
};

struct reading {
	struct tracked *tracked;
	struct bitmap deleted;
};

static bool next_bit(struct bitmap *map)
{
	while (!map->run && !map->bits_left) {
		if (map->end - map->at < WORD)
			return false;
		map->word = (guint64)box_git_number(map->at, 4) << 32 | box_git_number(map->at + 4, 4);
		map->at += WORD;
		if (map->plain_words > 0) {
			map->plain_words--;
			map->bits_left = 64;
		} else {
			map->run_bit = map->word & 1;
			map->run = 64 * (map->word >> 1 & G_MAXUINT32);
			map->plain_words = map->word >> 33;
		}
	}
	if (!map->run)
		return map->word >> (64 - map->bits_left--) & 1;
	map->run--;
	return map->run_bit;
}

static bool is_too_large(const struct tracked *tracked)
{
	return tracked->size > (size_t)TRACKED_MAX_MIB << 20;
}

static void take_path(const GString *name, guint32 mode G_GNUC_UNUSED, void *data)
{
	struct reading *reading = data;
	struct tracked *tracked = reading->tracked;

	if (next_bit(&reading->deleted) || name->len == 0 || is_too_large(tracked))
		return;
	tracked->size += name->len + 1 + sizeof(char *);
	g_ptr_array_add(tracked->paths, g_string_chunk_insert_len(tracked->names, name->str, (gssize)name->len));
}

/* If the index is split, returns the name of its shared part, and readies the map of what is deleted from that. */
static char *find_shared_index(const GString *index, size_t at, size_t hash_size, struct bitmap *deleted)
{
	const guchar *bytes = (const guchar *)index->str;

	for (size_t size; at + EXTENSION_HEADER <= index->len; at += EXTENSION_HEADER + size) {
		const guchar *body = bytes + at + EXTENSION_HEADER;

		size = MIN(box_git_number(body - 4, 4), index->len - at - EXTENSION_HEADER);
		if (memcmp(bytes + at, "link", 4) != 0 || size < hash_size + BITMAP_HEADER)
			continue;
		GString *name = g_string_new("sharedindex.");
		size_t words = box_git_number(body + hash_size + 4, 4);

		deleted->at = body + hash_size + BITMAP_HEADER;
		deleted->end = deleted->at + WORD * MIN(words, (size - hash_size - BITMAP_HEADER) / WORD);
		for (size_t i = 0; i < hash_size; i++)
			g_string_append_printf(name, "%02x", body[i]);
		return g_string_free(name, FALSE);
	}
	return NULL;
}

struct tracked *tracked_read(git_file_reader *read_file, void *data, size_t hash_size)
{
	struct tracked *tracked = g_new(struct tracked, 1);
	struct reading reading = { .tracked = tracked };
	g_autoptr(GString) index = read_file("index", data);

	*tracked = (struct tracked){ g_string_chunk_new(16 << 10), g_ptr_array_new(), 0 };
	if (!index)
		return tracked;
	size_t extensions = box_git_parse_index(index, hash_size, take_path, &reading);
	g_autofree char *shared_name = find_shared_index(index, extensions, hash_size, &reading.deleted);
	g_autoptr(GString) shared = shared_name ? read_file(shared_name, data) : NULL;

	if (shared) {
		box_git_parse_index(shared, hash_size, take_path, &reading);
		g_ptr_array_sort(tracked->paths, box_compare_strings);
	}
	if (is_too_large(tracked))
		g_clear_pointer(&tracked, tracked_free);
	return tracked;
}

void tracked_free(struct tracked *tracked)
{
	g_string_chunk_free(tracked->names);
	g_ptr_array_unref(tracked->paths);
	g_free(tracked);
}

size_t tracked_size(const struct tracked *tracked)
{
	return tracked->size;
}

/* The first path that does not sort before `key`, or "". */
static const char *first_from(const struct tracked *tracked, const char *key)
{
	guint low = 0, high = tracked->paths->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (strcmp(tracked->paths->pdata[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < tracked->paths->len ? tracked->paths->pdata[low] : "";
}

bool tracked_has(const struct tracked *tracked, const char *path)
{
	g_autofree char *beneath = g_strconcat(path, "/", NULL);

	return g_str_equal(first_from(tracked, path), path) || g_str_has_prefix(first_from(tracked, beneath), beneath);
}
