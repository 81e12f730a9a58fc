#include "box-mcp/serve/listings.h"

#include "box-mcp/client/hosted.h"
#include "box-mcp/serve/acceptable.h"
#include "box-mcp/serve/changes.h"
#include "box-mcp/serve/names.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/serve/watches.h"
#include "common/base/json.h"

enum {
	PATIENCE_MS = 5000 /* a slower server's list is announced when it comes */
};

static struct list {
	const char *method, *noun;
	const char *key; /* that tells one item from another */
	char *(*offer)(const char *server, const char *own);
	void (*mend)(json_t *item);
	unsigned change;
	GQueue listings;
	gint64 deadline_ms; /* of all who wait, so that a newcomer cannot hold up the others */
} lists[LIST_KINDS] = {
	[LIST_TOOLS] = { .method = "tools/list",
			 .noun = "tools",
			 .key = "name",
			 .offer = names_offer,
			 .mend = acceptable_tool,
			 .change = TOOLS_CHANGED },
	[LIST_PROMPTS] = { .method = "prompts/list",
			   .noun = "prompts",
			   .key = "name",
			   .offer = names_offer,
			   .mend = acceptable_prompt,
			   .change = PROMPTS_CHANGED },
	[LIST_RESOURCES] = { .method = "resources/list",
			     .noun = "resources",
			     .key = "uri",
			     .offer = names_offer_uri,
			     .mend = acceptable_resource,
			     .change = RESOURCES_CHANGED },
	[LIST_TEMPLATES] = { .method = "resources/templates/list",
			     .noun = "templates",
			     .key = "uriTemplate",
			     .offer = names_offer_uri,
			     .mend = acceptable_resource,
			     .change = RESOURCES_CHANGED },
};

struct listing {
	const struct list *list;
	char *name;
	json_t *server, *items, *names, *tasks;
	struct hosted_call *call;
	guint patience; /* while clients wait for the call */
	bool warned;
};

struct waiter {
	struct request *request;
	const struct list *list;
	char *server; /* NULL for all */
	void (*listed)(struct request *request);
};

static GQueue waiters;

static void forget(void *data)
{
	struct listing *listing = data;

	g_clear_pointer(&listing->call, hosted_cancel);
	g_clear_handle_id(&listing->patience, g_source_remove);
	json_decref(listing->server);
	json_decref(listing->items);
	json_decref(listing->names);
	json_decref(listing->tasks);
	g_free(listing->name);
	g_free(listing);
}

void listings_stop(void)
{
	for (size_t i = 0; i < LIST_KINDS; i++)
		g_queue_clear_full(&lists[i].listings, forget);
}

void listings_answer(struct request *request, enum list_kind kind, json_t *own)
{
	for (GList *each = lists[kind].listings.head; each; each = each->next)
		json_array_extend(own, ((struct listing *)each->data)->items);
	request_succeed(request, json_pack("{so}", mcp_list_member(lists[kind].method), own));
}

static struct listing *find_listing(const struct list *list, const char *name)
{
	for (GList *each = list->listings.head; each; each = each->next)
		if (g_str_equal(((struct listing *)each->data)->name, name))
			return each->data;
	return NULL;
}

json_t *listings_names(enum list_kind kind, const char *server)
{
	const struct listing *listing = find_listing(&lists[kind], server);

	return listing ? listing->names : NULL;
}

bool listings_needs_task(const char *server, const char *tool)
{
	const struct listing *listing = find_listing(&lists[LIST_TOOLS], server);

	return listing && box_json_contains(listing->tasks, tool);
}

static bool is_awaited(const struct list *list, const char *server)
{
	for (GList *each = list->listings.head; each; each = each->next) {
		const struct listing *listing = each->data;

		if (server ? listing->call && g_str_equal(listing->name, server) : listing->patience)
			return true;
	}
	return false;
}

static void stop_waiting(struct request *request)
{
	struct waiter *waiter = g_steal_pointer(&request->work);

	request->cancel = NULL;
	g_queue_remove(&waiters, waiter);
	g_free(waiter->server);
	g_free(waiter);
}

static void answer_the_ready(void)
{
	for (GList *each = waiters.head; each;) {
		struct waiter waiter = *(struct waiter *)each->data;

		if (is_awaited(waiter.list, waiter.server)) {
			each = each->next;
			continue;
		}
		stop_waiting(waiter.request);
		waiter.listed(waiter.request);
		each = waiters.head; /* that may have changed the queue */
	}
}

static void adopt(struct listing *listing, const json_t *original)
{
	const struct list *list = listing->list;
	const char *own = box_json_string(original, list->key);
	g_autofree char *offered = own ? list->offer(listing->name, own) : NULL;

	/* Model APIs refuse a request that has a name twice. */
	if (!own || json_object_get(listing->names, offered))
		return;
	json_object_set_new(listing->names, offered, json_string(own));
	if (mcp_needs_task(original))
		json_array_append_new(listing->tasks, json_string(own));
	if (list == &lists[LIST_TOOLS] && offer_is_named() &&
	    offer_withholds_hosted(listing->name, listing->server, own))
		return;
	json_t *item = json_deep_copy(original);

	json_object_set_new(item, list->key, json_string(offered));
	list->mend(item);
	json_array_append_new(listing->items, item);
}

static void empty(struct listing *listing)
{
	json_array_clear(listing->items);
	json_object_clear(listing->names);
	json_array_clear(listing->tasks);
}

/* After a failure the last list stands: a call then says what is wrong with the server. */
static void on_listed(void *user, json_t *response, const GError *error)
{
	struct listing *listing = user;
	json_t *theirs = json_object_get(json_object_get(response, "result"), mcp_list_member(listing->list->method));
	json_t *refusal = json_object_get(response, "error"), *item;
	const char *cause = error ? error->message : box_json_string(refusal, "message");
	json_auto_t *before = json_copy(listing->items);
	bool late = !listing->patience;
	size_t i;

	listing->call = NULL;
	g_clear_handle_id(&listing->patience, g_source_remove);
	if (json_is_array(theirs) || box_json_int(refusal, "code") == RPC_METHOD_NOT_FOUND)
		empty(listing);
	else
		box_warn("cannot list the %s of %s: %s", listing->list->noun, listing->name,
			 cause ?: "its answer has no list");
	json_array_foreach (theirs, i, item)
		adopt(listing, item);
	if (late && !json_equal(before, listing->items))
		changes_announce(listing->list->change);
	answer_the_ready();
}

static gboolean on_patience_lost(gpointer user)
{
	struct listing *listing = user;

	listing->patience = 0;
	answer_the_ready();
	return G_SOURCE_REMOVE;
}

static void ask(struct listing *listing)
{
	static const struct hosted_handlers handlers = { .finished = on_listed };
	const struct list *list = listing->list;
	g_autoptr(GError) error = NULL;

	listing->call = watches_request(listing->name, list->method, NULL, &handlers, listing, &error);
	if (listing->call)
		listing->patience = g_timeout_add(MAX(list->deadline_ms - g_get_monotonic_time() / 1000, 0),
						  on_patience_lost, listing);
	else
		box_warn("cannot list the %s of %s: %s", list->noun, listing->name, error->message);
}

/* Takes the server's listing out of the queue, unless the server has been replaced since. */
static struct listing *take_listing(struct list *list, const char *name, json_t *server)
{
	struct listing *known = find_listing(list, name);

	if (known && json_equal(known->server, server)) {
		g_queue_remove(&list->listings, known);
		return known;
	}
	struct listing fresh = { .list = list,
				 .name = g_strdup(name),
				 .server = json_incref(server),
				 .items = json_array(),
				 .names = json_object(),
				 .tasks = json_array() };

	return g_memdup2(&fresh, sizeof(fresh));
}

/* A server that is withheld is not started either. */
static bool is_offered(struct listing *listing)
{
	bool tools = listing->list == &lists[LIST_TOOLS];
	const char *reason = tools ? offer_withholds_hosted(listing->name, listing->server, NULL)
				   : offer_withholds_rest(listing->name, listing->server);

	if (!reason)
		return true;
	if (tools && !listing->warned && !offer_is_named())
		box_warn("no tool of %s is offered: %s; to offer them all the same, name it with --servers",
			 listing->name, reason);
	listing->warned = true;
	empty(listing);
	return false;
}

void listings_refresh(struct request *request, enum list_kind kind, const char *server,
		      void (*listed)(struct request *request))
{
	struct list *list = &lists[kind];
	g_autoptr(GError) error = NULL;
	json_auto_t *servers = serve_registry(&error);
	GQueue current = G_QUEUE_INIT;
	const char *name;
	json_t *entry;

	if (!is_awaited(list, NULL))
		list->deadline_ms = g_get_monotonic_time() / 1000 + PATIENCE_MS;
	if (!servers)
		box_warn("the added servers' %s are left out: %s", list->noun, error->message);
	json_object_foreach (servers, name, entry) {
		struct listing *listing = take_listing(list, name, entry);

		if (!listing->call && (!server || g_str_equal(name, server)) && is_offered(listing))
			ask(listing);
		g_queue_push_tail(&current, listing);
	}
	g_queue_clear_full(&list->listings, forget);
	list->listings = current;
	request->work = g_memdup2(&(struct waiter){ request, list, g_strdup(server), listed }, sizeof(struct waiter));
	request->cancel = stop_waiting;
	g_queue_push_tail(&waiters, request->work);
	answer_the_ready();
}
