#include "box-image/pull/token.h"

#include "box-image/pull/challenge.h"
#include "common/base/json.h"

static char *basic(const json_t *login)
{
	if (!box_json_string(login, "username"))
		return NULL;
	g_autofree char *pair =
		g_strconcat(box_json_string(login, "username"), ":", box_json_string(login, "password"), NULL);
	g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));

	return g_strconcat("Basic ", encoded, NULL);
}

static void add_field(GString *fields, const char *name, const char *value)
{
	if (!value)
		return;
	g_string_append_printf(fields, "%s%s=", fields->len ? "&" : "", name);
	g_string_append_uri_escaped(fields, value, NULL, FALSE);
}

/* A password goes with a GET, as in the distribution's token protocol, and an identity token in an OAuth 2 form. */
static bool ask_service(const struct transport *transport, const json_t *login, const char *repository,
			GHashTable *challenge, struct box_fetch_reply *reply, GError **error)
{
	const char *realm = g_hash_table_lookup(challenge, "realm"), *refresh = box_json_string(login, "identitytoken");
	g_autofree char *usual_scope = g_strdup_printf("repository:%s:pull", repository), *password = basic(login);
	g_autoptr(GString) fields = g_string_new(NULL);

	add_field(fields, "service", g_hash_table_lookup(challenge, "service"));
	add_field(fields, "scope", g_hash_table_lookup(challenge, "scope") ?: usual_scope);
	if (refresh) {
		g_string_append(fields, "&grant_type=refresh_token&client_id=box");
		add_field(fields, "refresh_token", refresh);
		return transport_send(transport, &(struct request){ realm, .form = fields->str }, reply, error);
	}
	add_field(fields, "account", box_json_string(login, "username"));
	g_autofree char *url = g_strconcat(realm, strchr(realm, '?') ? "&" : "?", fields->str, NULL);

	return transport_send(transport, &(struct request){ .url = url, .authorization = password }, reply, error);
}

bool token_obtain(const struct transport *transport, const json_t *login, const char *repository,
		  struct box_fetch_reply *reply, char **authorization, GError **error)
{
	const char *header = g_hash_table_lookup(reply->headers, "www-authenticate") ?: "";
	g_autoptr(GHashTable) bearer = challenge_find(header, "Bearer"), password = challenge_find(header, "Basic");
	const char *token = box_json_string(login, "registrytoken");
	json_auto_t *answer = NULL;

	if (!bearer || !g_hash_table_contains(bearer, "realm")) {
		*authorization = password ? basic(login) : NULL;
		return true;
	}
	if (!token) {
		if (!ask_service(transport, login, repository, bearer, reply, error))
			return false;
		if (reply->status != 200)
			return true;
		answer = json_loadb(reply->body->str, reply->body->len, 0, NULL);
		token = box_json_string(answer, "token") ?: box_json_string(answer, "access_token");
	}
	if (!token)
		return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "the registry's token service gave no token");
	*authorization = g_strconcat("Bearer ", token, NULL);
	return true;
}
