/* A rule of --publish. */
#include "common/settings/ports.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct box_port rule, again;

	if (!box_port_parse(text, &rule, NULL))
		return 0;
	g_autofree char *authority = box_port_authority(&rule);
	g_autofree char *whole = g_strdup_printf("%s:%d", authority, rule.port);

	g_assert_true(rule.port >= 1 && rule.port <= G_MAXUINT16);
	g_assert_true(box_port_parse(whole, &again, NULL));
	g_assert_cmpstr(again.host_address, ==, rule.host_address);
	g_assert_true(again.host_port == rule.host_port && again.port == rule.port);
	return 0;
}
