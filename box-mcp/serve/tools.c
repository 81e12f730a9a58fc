/* Each call of one of box's own tools is a run of `box call`. */
#include "box-mcp/serve/tools.h"

#include "box-mcp/serve/listings.h"
#include "box-mcp/serve/named.h"
#include "box-mcp/serve/offer.h"
#include "box-mcp/serve/options.h"
#include "common/base/child.h"
#include "common/base/json.h"
#include "common/tools/filter.h"
#include "common/tools/tool.h"

#include <fcntl.h>
#include <unistd.h>

enum {
	MAX_RUNNING = 32,
	MAX_RESULT = 16 << 20,
};

static GQueue waiting;
static guint running, starter;

/* The session's keeper watches the reading end. The writing end stays open until this process is gone. */
static int owner_pipe[2];

bool tools_start(GError **error)
{
	return pipe2(owner_pipe, O_CLOEXEC) == 0 || box_fail_errno(error, "cannot make a pipe");
}

static json_t *find_tool(const json_t *tools, const char *name)
{
	json_t *tool;
	size_t i;

	json_array_foreach (tools, i, tool)
		if (g_str_equal(box_json_string(tool, "name"), name))
			return tool;
	return NULL;
}

static void answer_list(struct request *request)
{
	listings_answer(request, LIST_TOOLS, offer_own_tools());
}

void tools_list(struct request *request)
{
	listings_refresh(request, LIST_TOOLS, NULL, answer_list);
}

static gboolean start_waiting(gpointer user);

/* Later, since the next in line may be about to be cancelled too. */
static void free_slot(void)
{
	running--;
	if (waiting.length > 0 && !starter)
		starter = g_idle_add_full(G_PRIORITY_DEFAULT, start_waiting, NULL, NULL);
}

static void on_finished(void *request, json_t *output, const GError *error)
{
	free_slot();
	request_finish_tool(request, output ? json_incref(output) : box_error_to_json(error));
}

static void cancel_call(struct request *request)
{
	if (g_queue_remove(&waiting, request))
		return;
	box_child_cancel(request->work);
	free_slot();
}

static char **call_words(const char *tool)
{
	static const struct box_command any_tool = BOX_TOOL_COMMAND("", NULL, NULL);
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	g_strv_builder_add_many(words, "call", tool, NULL);
	/* exec must know that there is no way to use what it would start in the background. */
	if (offer_withholds_own("process"))
		g_strv_builder_add_many(words, "--tools", tool, NULL);
	serve_repeat_flags(serve_flags.shared, words, &any_tool);
	return g_strv_builder_end(words);
}

static void start_call(struct request *request)
{
	g_auto(GStrv) words = call_words(box_json_string(request->params, "name"));
	json_t *given = json_object_get(request->params, "arguments");
	g_autoptr(GError) error = NULL;
	json_auto_t *arguments = rpc_payload_is_object(given) ? rpc_open_payload(given, &error) : json_object();
	g_auto(GStrv) env = g_environ_setenv(g_get_environ(), BOX_TOOL_OWNER_VARIABLE, "1", TRUE);
	struct box_child_request child = { .program = "box",
					   .arguments = words,
					   .env = env,
					   .input = arguments,
					   .descriptor = &owner_pipe[0],
					   .max_output = MAX_RESULT };

	g_prefix_error(&error, "cannot take the object of arguments: ");
	request->work = arguments ? box_child_start(&child, on_finished, request, &error) : NULL;
	if (request->work)
		running++;
	else
		request_finish_tool(request, box_error_to_json(error));
}

static gboolean start_waiting(G_GNUC_UNUSED gpointer user)
{
	g_clear_handle_id(&starter, g_source_remove);
	while (running < MAX_RUNNING && waiting.length > 0)
		start_call(g_queue_pop_head(&waiting));
	return G_SOURCE_REMOVE;
}

void tools_call(struct request *request)
{
	const char *name = box_json_string(request->params, "name");
	json_t *arguments = json_object_get(request->params, "arguments");
	json_auto_t *own = name && !strstr(name, BOX_TOOL_SEPARATOR) ? box_tool_schemas() : NULL;

	if (!name) {
		request_fail(request, RPC_INVALID_PARAMS, "tools/call needs the name of a tool");
	} else if (arguments && !rpc_payload_is_object(arguments) && !json_is_null(arguments)) {
		request_fail(request, RPC_INVALID_PARAMS, "a tool's arguments must be an object");
	} else if (find_tool(own, name) && offer_withholds_own(name)) {
		request_refuse_tool(request, name, offer_withholds_own(name));
	} else if (find_tool(own, name)) {
		request->cancel = cancel_call;
		request_report_progress(request);
		g_queue_push_tail(&waiting, request);
		start_waiting(NULL);
	} else {
		named_call_tool(request);
	}
}
