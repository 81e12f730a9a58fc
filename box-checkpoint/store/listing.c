#include "box-checkpoint/store/listing.h"

#include "box-checkpoint/store/object.h"

enum {
	OF_ENTRIES = 'E',
	OF_PARTS = 'P',
	MIN_PART = 64, /* entries */
	MAX_PART = 2048,
	CUT_BITS = 7, /* one name in 128 ends a part */
	MAX_OBJECT = 64 << 20,
};

static bool fail_as_damaged(struct store *store, const struct hash *hash, GError **error)
{
	char text[HASH_TEXT_SIZE];

	store_mark_damaged(store, true);
	return box_fail(error, BOX_CHECKSUM_MISMATCH, "run box checkpoint verify", "the object %s is no sound listing",
			hash_format(hash, text));
}

static bool read_object(struct store *store, const struct hash *hash, struct listing *listing, bool is_part,
			GError **error)
{
	GString *object = object_read(store, hash, MAX_OBJECT, error);

	if (!object)
		return false;
	size_t length = object->len - 1;
	char *bytes = g_string_free(object, FALSE);

	g_ptr_array_add(listing->buffers, bytes);
	if (bytes[0] == OF_PARTS && !is_part && length % sizeof(struct hash) == 0) {
		g_array_append_vals(listing->parts, bytes + 1, length / sizeof(struct hash));
		return true;
	}
	return (bytes[0] == OF_ENTRIES && entry_decode_all(bytes + 1, length, listing->entries)) ||
	       fail_as_damaged(store, hash, error);
}

struct listing *listing_read_top(struct store *store, const struct hash *hash, GError **error)
{
	g_autoptr(Listing) listing = g_new(struct listing, 1);

	listing->entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
	listing->parts = g_array_new(FALSE, FALSE, sizeof(struct hash));
	listing->buffers = g_ptr_array_new_with_free_func(g_free);
	if (hash && !read_object(store, hash, listing, false, error))
		return NULL;
	return g_steal_pointer(&listing);
}

struct listing *listing_read(struct store *store, const struct hash *hash, GError **error)
{
	g_autoptr(Listing) listing = listing_read_top(store, hash, error);

	for (guint i = 0; listing && i < listing->parts->len; i++)
		if (!read_object(store, &g_array_index(listing->parts, struct hash, i), listing, true, error))
			return NULL;
	return g_steal_pointer(&listing);
}

void listing_free(struct listing *listing)
{
	if (!listing)
		return;
	g_array_unref(listing->entries);
	g_array_unref(listing->parts);
	g_ptr_array_unref(listing->buffers);
	g_free(listing);
}

static int compare_to_name(const void *name, const void *entry)
{
	return strcmp(name, ((const struct entry *)entry)->name);
}

const struct entry *listing_find(const struct listing *listing, const char *name)
{
	guint count = listing->entries->len;

	return count ? bsearch(name, listing->entries->data, count, sizeof(struct entry), compare_to_name) : NULL;
}

/* The multiplier spreads names that differ only in a counter. */
static bool ends_part(const char *name)
{
	return (g_str_hash(name) * 2654435761U) >> (32 - CUT_BITS) == 0;
}

static guint first_part_length(const struct entry *entries, guint count)
{
	guint length = MIN_PART;

	while (length < MIN(count, MAX_PART) && !ends_part(entries[length - 1].name))
		length++;
	return MIN(length, count);
}

static bool add_part(struct store *store, const struct entry *entries, guint count, struct hash *hash, GError **error)
{
	g_autoptr(GString) bytes = g_string_new(NULL);

	g_string_append_c(bytes, OF_ENTRIES);
	for (guint i = 0; i < count; i++)
		entry_encode(&entries[i], bytes);
	return object_add_bytes(store, bytes->str, bytes->len, hash, error);
}

bool listing_add(struct store *store, const struct entry *entries, guint count, struct hash *hash, GError **error)
{
	if (count <= 4 * MIN_PART)
		return add_part(store, entries, count, hash, error);
	g_autoptr(GString) parts = g_string_new(NULL);

	g_string_append_c(parts, OF_PARTS);
	for (guint at = 0, length; at < count; at += length) {
		struct hash part;

		length = first_part_length(entries + at, count - at);
		if (!add_part(store, entries + at, length, &part, error))
			return false;
		g_string_append_len(parts, (const char *)&part, sizeof(part));
	}
	return object_add_bytes(store, parts->str, parts->len, hash, error);
}
