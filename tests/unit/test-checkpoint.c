#include "box-checkpoint/store/entry.h"

#define BYTES(text) text, sizeof(text) - 1
#define OWNER "\3\0\0\0\4\0\0\0"
#define STAMP "\1\0\0\0\0\0\0\0\2\0\0\0" OWNER

static bool decodes(const char *bytes, size_t length)
{
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
	g_autofree char *copy = g_memdup2(bytes, length);

	return entry_decode_all(copy, length, entries);
}

static void test_round_trip(void)
{
	const struct entry file = { "caf\xe9\n",
				    ENTRY_FILE,
				    04755,
				    { -5, 999999999 },
				    .hash = { { 1, 2, 3 } },
				    .size = 100ULL << 30,
				    .inode = G_MAXUINT64,
				    .ctime = { 1LL << 33, 7 } };
	g_autoptr(GString) bytes = g_string_new(NULL);
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));

	entry_encode(&file, bytes);
	g_assert_true(entry_decode_all(bytes->str, bytes->len, entries));
	const struct entry *found = &g_array_index(entries, struct entry, 0);

	g_assert_cmpstr(found->name, ==, file.name);
	g_assert_true(entry_alike(found, &file) && found->size == file.size && found->inode == file.inode);
	g_assert_true(found->mtime.tv_sec == -5 && found->mtime.tv_nsec == 999999999);
	g_assert_true(found->ctime.tv_sec == 1LL << 33 && found->ctime.tv_nsec == 7);
	for (size_t length = 1; length < bytes->len; length++)
		g_assert_false(decodes(bytes->str, length));
}

static void test_names(void)
{
	g_assert_true(decodes(BYTES("X...\0Xa\0X\xff\0")));
	g_assert_false(decodes(BYTES("X\0")));
	g_assert_false(decodes(BYTES("X.\0")));
	g_assert_false(decodes(BYTES("X..\0")));
	g_assert_false(decodes(BYTES("Xa/b\0")));
	g_assert_false(decodes(BYTES("Xa\0Xa\0")));
	g_assert_false(decodes(BYTES("Xb\0Xa\0")));
}

static void test_details(void)
{
	g_assert_true(decodes(BYTES("la\0\377\17" STAMP "b\0")));
	g_assert_false(decodes(BYTES("la\0\377\17" STAMP "\0")));
	g_assert_false(decodes(BYTES("pa\0\0\20" STAMP)));
	g_assert_false(decodes(BYTES("?a\0\0\0" STAMP)));
	g_assert_false(decodes(BYTES("pa\0\0\0\0\0\0\0\0\0\0\0\377\377\377\377" OWNER)));
}

/* A command chooses the contents, so where the zeros are must count, and how many. */
static void test_holes_are_hashed(void)
{
	static char bytes[3 * HASH_BLOCK] = { [HASH_BLOCK] = 1 };
	const size_t two = 2UL * HASH_BLOCK;
	const struct hash hashes[] = { hash_of_bytes(bytes, 0),
				       hash_of_bytes(bytes, HASH_BLOCK),
				       hash_of_bytes(bytes, two),
				       hash_of_bytes(bytes, sizeof(bytes)),
				       hash_of_bytes(bytes + HASH_BLOCK, HASH_BLOCK),
				       hash_of_bytes(bytes + HASH_BLOCK, two) };

	for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++)
		for (size_t k = 0; k < i; k++)
			g_assert_false(hash_equal(&hashes[i], &hashes[k]));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/checkpoint/round-trip", test_round_trip);
	g_test_add_func("/checkpoint/names", test_names);
	g_test_add_func("/checkpoint/details", test_details);
	g_test_add_func("/checkpoint/holes-are-hashed", test_holes_are_hashed);
	return g_test_run();
}
