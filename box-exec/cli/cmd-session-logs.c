/* box session logs */
#include "box-exec/cli/commands.h"
#include "common/base/capture.h"
#include "common/base/json.h"
#include "common/client/relay.h"
#include "common/settings/layout.h"

#include <signal.h>

enum {
	LONGEST_WAIT_SEC = 86400
};

static gboolean follow, only_new;
static char *offset_text, *wait_text;

static json_t *request_fields(const char *process, bool as_json, GError **error)
{
	gint64 offset = 0, wait_sec = 0;

	if (only_new && offset_text) {
		box_fail(error, BOX_USAGE, NULL, "give only one of --new and --offset");
		return NULL;
	}
	if ((offset_text && !box_parse_int("--offset", offset_text, 0, G_MAXINT64, &offset, error)) ||
	    (wait_text && !box_parse_int("--wait", wait_text, 0, LONGEST_WAIT_SEC, &wait_sec, error)))
		return NULL;
	return json_pack("{so sI sI sb sb sb}", "process", box_json_text(process), "offset", (json_int_t)offset,
			 "wait_sec", (json_int_t)wait_sec, "new", only_new, "follow",
			 follow && (!wait_text || wait_sec > 0), "text", as_json);
}

static void capture(void *user, int stream G_GNUC_UNUSED, const char *bytes, size_t length)
{
	box_capture_add(user, bytes, length);
}

static void report_dropped(void *user G_GNUC_UNUSED, const char *text)
{
	box_warn("%s", text);
}

static void ignore_notice(void *user G_GNUC_UNUSED, const char *text G_GNUC_UNUSED)
{
}

static void print_json(json_t *reply, const struct box_capture *output)
{
	const json_t *result = json_object_get(reply, "result");

	for (const char *const *key = (const char *[]){ "exit_code", "limit_hit", NULL }; *key; key++)
		json_object_set(reply, *key, json_is_object(result) ? json_object_get(result, *key) : json_null());
	json_object_del(reply, "result");
	box_capture_report(output, "output", reply);
	box_json_print(reply);
}

static int run_logs(const struct box_flags *flags, char **arguments, GError **error)
{
	json_auto_t *fields = request_fields(arguments[1], flags->json, error);
	g_autofree char *tenant = NULL;

	if (!fields || !box_check_session_name(arguments[0], error) ||
	    !box_choose_tenant(flags->tenant, &tenant, error))
		return 0;
	struct box_capture output = { 0 };
	struct box_request request = { .op = "logs", .fields = fields, .tenant = tenant, .session = arguments[0] };
	struct box_relay relay = { .attached = true,
				   .no_input = true,
				   .output = flags->json ? capture : NULL,
				   .notice = flags->json ? ignore_notice : report_dropped,
				   .user = &output };
	json_auto_t *reply = box_relay_run(&request, &relay, error);

	if (reply && flags->json)
		print_json(reply, &output);
	box_capture_clear(&output);
	return relay.stdout_closed ? 128 + SIGPIPE : 0;
}

static const GOptionEntry logs_options[] = {
	BOX_FLAG("follow", 'f', &follow, "go on until the process ends"),
	BOX_FLAG("new", 0, &only_new, "start where the last --new left off"),
	BOX_VALUE("offset", 0, &offset_text, "BYTES", "start this far into the output"),
	BOX_VALUE("wait", 0, &wait_text, "SECONDS", "wait this long for output; with --follow, stop after it"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command session_logs_command = {
	.name = "session logs",
	.arguments = "NAME PROCESS",
	.summary = "Print what a named process has printed",
	.options = { logs_options },
	.min_arguments = 2,
	.max_arguments = 2,
	.run = run_logs,
};
