#include "box-mcp/serve/resources.h"

#include "box-mcp/serve/forward.h"
#include "box-mcp/serve/links.h"
#include "box-mcp/serve/listings.h"
#include "box-mcp/serve/names.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/serve/skills.h"
#include "common/base/json.h"

static void answer_resources(struct request *request)
{
	listings_answer(request, LIST_RESOURCES, skills_resources());
}

void resources_list(struct request *request)
{
	listings_refresh(request, LIST_RESOURCES, NULL, answer_resources);
}

static void answer_templates(struct request *request)
{
	listings_answer(request, LIST_TEMPLATES, skills_templates());
}

void resources_list_templates(struct request *request)
{
	listings_refresh(request, LIST_TEMPLATES, NULL, answer_templates);
}

static void refuse(struct request *request, const char *uri, const char *reason)
{
	bool legacy_read = !request->modern && json_object_get(request->params, "uri");
	json_t *response = error_response(request->id, legacy_read ? RPC_LEGACY_RESOURCE_NOT_FOUND : RPC_INVALID_PARAMS,
					  "the resource \"%.200s\" is not on offer: %s", uri, reason);

	json_object_set_new(json_object_get(response, "error"), "data", json_pack("{ss}", "uri", uri));
	request_respond(request, response);
}

/* Takes over the params. */
static void pass_on(struct request *request, const char *uri, const char *server, json_t *params)
{
	json_auto_t *owned = params;
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = serve_registry(&error);
	const char *reason = offer_withholds_rest(server, json_object_get(servers, server));

	if (error)
		forward_fail(request, error);
	else if (reason)
		refuse(request, uri, reason);
	else
		forward_request(request, server, json_incref(owned));
}

/* A template counts by what comes before its first variable. */
static bool has_listed(enum list_kind kind, const char *server, const char *uri)
{
	const char *offered;
	json_t *own;

	json_object_foreach (listings_names(kind, server), offered, own) {
		const char *text = json_string_value(own);
		size_t fixed = strcspn(text, "{");

		if (g_str_equal(text, uri) ||
		    (kind == LIST_TEMPLATES && fixed > 0 && text[fixed] && !strncmp(text, uri, fixed)))
			return true;
	}
	return false;
}

/* A server's texts name its resources by their own URIs. One is read if there is no doubt whose it is. */
static void read_by_own_uri(struct request *request)
{
	const char *uri = box_json_string(request->params, "uri"), *name, *owner = NULL;
	json_auto_t *servers = serve_registry(NULL);
	g_autofree char *doubt = NULL;
	json_t *entry;

	json_object_foreach (servers, name, entry) {
		if (doubt || (!has_listed(LIST_RESOURCES, name, uri) && !has_listed(LIST_TEMPLATES, name, uri)))
			continue;
		if (owner)
			doubt = g_strdup_printf("both %s and %s have it, so put box://NAME/ before it", owner, name);
		owner = name;
	}
	if (owner && !doubt)
		pass_on(request, uri, owner, json_pack("{ss}", "uri", uri));
	else
		refuse(request, uri,
		       doubt ?: "no server lists it, and a skill's is of the form " SKILLS_SCHEME "NAME/FILE");
}

static void search_templates(struct request *request)
{
	listings_refresh(request, LIST_TEMPLATES, NULL, read_by_own_uri);
}

void resources_read(struct request *request)
{
	g_autofree char *server = NULL;
	const char *uri = box_json_string(request->params, "uri"), *own = names_split_uri(uri, &server);

	if (own)
		pass_on(request, uri, server, json_pack("{ss}", "uri", own));
	else if (!uri || g_str_has_prefix(uri, SKILLS_SCHEME))
		skills_read_resource(request);
	else if (links_giver(uri))
		pass_on(request, uri, links_giver(uri), json_pack("{ss}", "uri", uri));
	else
		listings_refresh(request, LIST_RESOURCES, NULL, search_templates);
}

void resources_complete(struct request *request)
{
	g_autofree char *server = NULL;
	const char *uri = box_json_string(json_object_get(request->params, "ref"), "uri") ?: "";
	const char *own = names_split_uri(uri, &server);

	if (own)
		pass_on(request, uri, server, forward_completion_params(request, "uri", own));
	else if (g_str_has_prefix(uri, SKILLS_SCHEME))
		request_succeed(request, forward_no_completions());
	else
		refuse(request, uri, "resources/templates/list has them all");
}
