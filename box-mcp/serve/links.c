#include "box-mcp/serve/links.h"

#include "box-mcp/rpc/rpc.h"
#include "box-mcp/rpc/verbatim.h"
#include "box-mcp/serve/names.h"
#include "common/base/json.h"

enum {
	MOST_WEB_LINKS = 4096,
	LONGEST_WEB_LINK = 4096,
};

static json_t *givers; /* by web address, oldest first */

void links_offer_uri(json_t *holder, const char *server)
{
	const char *own = box_json_string(holder, "uri");
	g_autofree char *offered = own ? names_offer_uri(server, own) : NULL;

	if (offered)
		json_object_set_new(holder, "uri", json_string(offered));
}

const char *links_giver(const char *uri)
{
	return box_json_string(givers, uri);
}

/* A web address stays as it is, since it tells a client that it may fetch the resource itself. */
static void offer_block(json_t *block, const char *server)
{
	bool is_link = g_strcmp0(box_json_string(block, "type"), "resource_link") == 0;
	json_t *holder = is_link ? block : json_object_get(block, "resource");
	const char *uri = box_json_string(holder, "uri"), *scheme = uri ? g_uri_peek_scheme(uri) : NULL;

	if (!scheme || !g_strv_contains((const char *[]){ "http", "https", NULL }, scheme) ||
	    strlen(uri) > LONGEST_WEB_LINK) {
		links_offer_uri(holder, server);
		return;
	}
	givers = givers ?: json_object();
	json_object_del(givers, uri);
	json_object_set_new(givers, uri, json_string(server));
	if (json_object_size(givers) > MOST_WEB_LINKS)
		json_object_del(givers, json_object_iter_key(json_object_iter(givers)));
}

void links_offer(json_t *result, const char *server)
{
	json_t *each;
	size_t i;

	json_array_foreach (json_object_get(result, "content"), i, each)
		offer_block(each, server);
	json_array_foreach (json_object_get(result, "messages"), i, each)
		offer_block(json_object_get(each, "content"), server);
}

json_t *links_restore(json_t *arguments, const char *server)
{
	const char *rest = verbatim_text(arguments), *found;
	g_autofree char *prefix = names_offer_uri(server, "");

	if (!rest || !strstr(rest, prefix))
		return json_incref(arguments);
	g_autoptr(GString) text = g_string_new(NULL);

	/* Only at the start of a string. The text starts with a brace, so there are two bytes to look back on. */
	for (; (found = strstr(rest, prefix)); rest = found + strlen(prefix)) {
		g_string_append_len(text, rest, found - rest);
		if (found[-1] != '"' || found[-2] == '\\')
			g_string_append(text, prefix);
	}
	g_string_append(text, rest);
	return verbatim_new(text->str, text->str + text->len);
}
