/* Other programs' MCP configs, which are JSON with comments. */
#include "box-mcp/import/import.h"
#include "box-mcp/import/jsonc.h"
#include "box-mcp/servers/registry.h"
#include "box-mcp/servers/remote.h"
#include "box-mcp/servers/server.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

/* The real one brings all of hosting with it. */
bool server_same(const json_t *one, const json_t *other)
{
	return json_equal(one, other);
}

static void check_import(const char *path)
{
	json_auto_t *model = json_pack("{s[] s{ss} s{}}", "command", "env", "KEY", "given", "options");
	json_auto_t *skipped = json_array();
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = import_file(path, model, NULL, skipped, &error);
	const char *name;
	json_t *server;

	g_assert_true(!servers != !error);
	json_object_foreach (servers, name, server) {
		g_assert_true(registry_check_name(name, NULL));
		g_assert_true(remote_is(server) !=
			      json_is_string(json_array_get(json_object_get(server, "command"), 0)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int file = memfd_create("config", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);

	g_assert_cmpint(write(file, data, size), ==, size);
	json_auto_t *lenient = jsonc_load(path, NULL);
	json_auto_t *strict =
		json_loadb((const char *)data, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);

	/* jansson overlooks a NUL after a number. */
	g_assert_true(!strict || memchr(data, '\0', size) || json_equal(lenient, strict));
	if (lenient)
		check_import(path);
	close(file);
	return 0;
}
