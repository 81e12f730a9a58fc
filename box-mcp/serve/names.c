#include "box-mcp/serve/names.h"

#include "box-mcp/servers/registry.h"
#include "common/tools/filter.h"

#define SCHEME "box://"

enum {
	LONGEST_NAME = 64,
	LONGEST_STEM = 32,
	DIGEST_LENGTH = 10,
};

static char *shorten(const char *text, const char *whole, int length)
{
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);

	return g_strcanon(g_strdup_printf("%.*s_%.*s", length - DIGEST_LENGTH - 1, text, DIGEST_LENGTH, digest),
			  REGISTRY_NAME_CHARACTERS, '_');
}

/* A server's name could take all the room. */
static char *prefix_of(const char *server)
{
	g_autofree char *stem = strlen(server) > LONGEST_STEM ? shorten(server, server, LONGEST_STEM) : NULL;

	return g_strconcat(stem ?: server, BOX_TOOL_SEPARATOR, NULL);
}

char *names_offer(const char *server, const char *name)
{
	g_autofree char *whole = g_strconcat(server, BOX_TOOL_SEPARATOR, name, NULL);
	size_t length = strspn(whole, REGISTRY_NAME_CHARACTERS);

	if (!whole[length] && length <= LONGEST_NAME)
		return g_steal_pointer(&whole);
	g_autofree char *prefix = prefix_of(server), *text = g_strconcat(prefix, name, NULL);

	return shorten(text, whole, LONGEST_NAME);
}

bool names_may_be_short(const char *offered, const char *server)
{
	const char *last = strrchr(offered, '_');

	if (!last || strlen(last + 1) != DIGEST_LENGTH || strspn(last + 1, "0123456789abcdef") != DIGEST_LENGTH)
		return false;
	g_autofree char *prefix = prefix_of(server);

	return g_str_has_prefix(offered, prefix);
}

char *names_offer_uri(const char *server, const char *uri)
{
	return g_strconcat(SCHEME, server, "/", uri, NULL);
}

const char *names_split_uri(const char *offered, char **server)
{
	const char *name = offered && g_str_has_prefix(offered, SCHEME) ? offered + strlen(SCHEME) : NULL;
	const char *slash = name ? strchr(name, '/') : NULL;

	if (!slash)
		return NULL;
	*server = g_strndup(name, slash - name);
	return slash + 1;
}

const char *names_find_server(json_t *servers, const char *offered)
{
	const char *separator = strstr(offered, BOX_TOOL_SEPARATOR), *name, *found = NULL;
	json_t *entry;

	json_object_foreach (servers, name, entry) {
		if (names_may_be_short(offered, name))
			return name;
		if (separator == offered + strlen(name) && g_str_has_prefix(offered, name))
			found = name;
	}
	return found;
}
