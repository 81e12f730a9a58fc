/* An MCP message, of which box keeps the payload as text. */
#include "box-mcp/rpc/rpc.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
	json_error_t cause;
	g_autoptr(GError) error = NULL;
	json_auto_t *ours = rpc_parse((const char *)data, size, &error);
	json_auto_t *theirs = json_loadb((const char *)data, size, flags, &cause);

	g_assert_true(!ours != !error);
	/* jansson overlooks a NUL after a number. */
	g_assert_true(ours || !theirs || memchr(data, '\0', size));
	if (!ours)
		return 0;
	g_autofree char *line = rpc_dump(ours);
	json_auto_t *again = json_loads(line, flags, &cause);

	g_assert_null(strpbrk(line, "\r\n"));
	g_assert_true(!theirs || json_equal(again, theirs));
	g_assert_true(again || json_error_code(&cause) != json_error_invalid_syntax);
	return 0;
}
