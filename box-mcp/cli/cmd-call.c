/* box mcp tools and call. */
#include "box-mcp/cli/commands.h"
#include "box-mcp/client/hosted.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
	LONGEST_TIMEOUT_SEC = 7 * 24 * 60 * 60
};

static char *timeout;

static const GOptionEntry timeout_options[] = {
	BOX_VALUE("timeout", 0, &timeout, "SECONDS", "wait this long for the answer, once the server has started"),
	G_OPTION_ENTRY_NULL,
};

static void show_progress(void *user G_GNUC_UNUSED, json_t *params)
{
	const char *message = box_json_string(params, "message");
	g_autofree char *shown = box_printable_line(message ? message : "");
	double total = json_number_value(json_object_get(params, "total"));

	fprintf(stderr, "progress: %g", json_number_value(json_object_get(params, "progress")));
	if (total > 0)
		fprintf(stderr, " of %g", total);
	fprintf(stderr, "%s%s\n", *shown ? " " : "", shown);
}

static json_t *ask(const struct box_flags *flags, const char *name, const char *method, json_t *params, GError **error)
{
	double seconds = 0;

	if (timeout && !box_parse_real("--timeout", timeout, 0.001, LONGEST_TIMEOUT_SEC, &seconds, error))
		return NULL;
	return hosted_ask(flags, name, method, params, seconds, show_progress, error);
}

static void print_tools(const json_t *tools)
{
	g_autoptr(GPtrArray) rows = box_table_new();
	size_t i;
	json_t *tool;

	json_array_foreach (tools, i, tool) {
		g_autofree char *summary = g_strstrip(g_strdup(box_json_string(tool, "description") ?: ""));

		summary[strcspn(summary, "\r\n")] = '\0';
		BOX_TABLE_ADD(rows, box_json_string(tool, "name") ?: "", summary);
	}
	box_print_table(rows);
}

static int run_tools(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *result = ask(flags, arguments[0], "tools/list", NULL, error);
	json_t *tools = json_object_get(result, "tools");

	if (result && flags->json)
		box_json_print_new(json_pack("{sb sO}", "ok", true, "tools", tools));
	else if (result)
		print_tools(tools);
	return 0;
}

const struct box_command mcp_tools_command = {
	.name = "mcp tools",
	.arguments = "NAME",
	.summary = "List a server's tools",
	.options = { timeout_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_tools,
};

static json_t *read_arguments(const char *given, GError **error)
{
	g_autoptr(GString) text = g_strcmp0(given, "-") == 0 ? box_read_all(STDIN_FILENO, RPC_MAX_MESSAGE)
							     : g_string_new(given ? given : "{}");
	g_autoptr(GError) problem = NULL;

	if (!text) {
		if (errno == EFBIG)
			box_fail(error, BOX_TOO_LARGE, NULL, "the arguments are over the limit of %d MiB",
				 RPC_MAX_MESSAGE >> 20);
		else
			box_fail_errno(error, "cannot read the arguments");
		return NULL;
	}
	json_auto_t *value = rpc_parse_payload(text->str, text->len, &problem);

	if (rpc_payload_is_object(value))
		return json_incref(value);
	box_fail(error, BOX_INVALID_JSON, "give them as in '{\"path\": \"a.txt\"}'",
		 "the arguments are not a JSON object%s%s", value ? "" : ": ", value ? "" : problem->message);
	return NULL;
}

/* Text as it is, and any other block as a line of JSON. */
static GString *render(const json_t *result)
{
	const json_t *content = json_object_get(result, "content"),
		     *data = json_object_get(result, "structuredContent");
	json_auto_t *blocks =
		json_array_size(content) > 0 || !data ? json_copy((json_t *)content) : json_pack("[O]", data);
	GString *text = g_string_new(NULL);
	size_t i;
	json_t *block;

	json_array_foreach (blocks, i, block) {
		const json_t *words = json_object_get(block, "text");
		g_autofree char *dumped = json_is_string(words) && block != data ? NULL : rpc_dump(block);

		if (dumped)
			g_string_append(text, dumped);
		else
			g_string_append_len(text, json_string_value(words), (gssize)json_string_length(words));
		if (text->len == 0 || text->str[text->len - 1] != '\n')
			g_string_append_c(text, '\n');
	}
	return text;
}

static void print_text(const GString *text)
{
	g_autofree char *harmless = isatty(STDOUT_FILENO) ? box_printable(text->str) : NULL;

	if (harmless)
		fputs(harmless, stdout);
	else
		fwrite(text->str, 1, text->len, stdout);
}

static int report(char **arguments, json_t *result, bool as_json, GError **error)
{
	g_autoptr(GString) text = render(result);
	g_autoptr(GError) failure = NULL;

	if (box_json_bool(result, "isError"))
		box_fail(&failure, BOX_FAILED, NULL, "the tool %s of the MCP server \"%s\" failed: %s", arguments[1],
			 arguments[0], g_strchomp(text->str));
	if (as_json) {
		json_auto_t *output = failure ? box_error_to_json(failure) : json_pack("{sb}", "ok", true);

		json_object_update_missing(output, result);
		g_autofree char *line = rpc_dump(output);

		puts(line);
		return failure ? BOX_EXIT_FAILURE : 0;
	}
	if (failure)
		g_propagate_error(error, g_steal_pointer(&failure));
	else
		print_text(text);
	return 0;
}

static int run_call(const struct box_flags *flags, char **arguments, GError **error)
{
	json_t *given = read_arguments(arguments[2], error);

	if (!given)
		return 0;
	json_auto_t *params = json_pack("{so so}", "name", box_json_text(arguments[1]), "arguments", given);

	if (isatty(STDERR_FILENO))
		mcp_set_meta(params, "progressToken", json_string("box"));
	json_auto_t *result = ask(flags, arguments[0], "tools/call", params, error);

	return result ? report(arguments, result, flags->json, error) : 0;
}

const struct box_command mcp_call_command = {
	.name = "mcp call",
	.arguments = "NAME TOOL [JSON]",
	.summary = "Call a server's tool; - reads the JSON from stdin",
	.options = { timeout_options },
	.min_arguments = 2,
	.max_arguments = 3,
	.run = run_call,
};
