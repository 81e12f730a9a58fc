/* The entries of a directory in a checkpoint. */
#include "box-checkpoint/store/entry.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
	g_autoptr(GString) again = g_string_new(NULL);
	const char *previous = "";

	if (!entry_decode_all((const char *)data, size, entries))
		return 0;
	for (guint i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		/* restore makes these names in the workspace. */
		g_assert_cmpstr(entry->name, >, previous);
		g_assert_null(strchr(entry->name, '/'));
		g_assert_false(g_str_equal(entry->name, ".") || g_str_equal(entry->name, ".."));
		g_assert_cmpuint(entry->mode, <=, 07777);
		g_assert_true(entry->kind != ENTRY_LINK || entry->target);
		entry_encode(entry, again);
		previous = entry->name;
	}
	g_assert_cmpmem(again->str, again->len, data, size);
	return 0;
}
