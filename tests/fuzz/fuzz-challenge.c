/* A registry's WWW-Authenticate. */
#include "box-image/pull/challenge.h"
#include "tests/fuzz/fuzz.h"

/* Whatever a value holds, quoting keeps it one value of one challenge. */
static void check_quoted(const char *value)
{
	g_autoptr(GString) header = g_string_new("Basic realm=other, bearer Realm = \"");

	for (const char *at = value; *at; at++)
		g_string_append_printf(header, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
	g_string_append(header, "\", Digest realm=last");
	g_autoptr(GHashTable) parameters = challenge_find(header->str, "Bearer");

	g_assert_cmpuint(g_hash_table_size(parameters), ==, 1);
	g_assert_cmpstr(g_hash_table_lookup(parameters, "realm"), ==, value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *header = g_strndup(size ? (const char *)data : "", size);
	g_autofree char *lowered = g_ascii_strdown(header, -1);
	g_autoptr(GHashTable) parameters = challenge_find(header, "Bearer");

	g_assert_true(!parameters || strstr(lowered, "bearer"));
	check_quoted(header);
	return 0;
}
