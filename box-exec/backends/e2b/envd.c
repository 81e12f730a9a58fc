#include "box-exec/backends/e2b/envd.h"

#include "box-exec/backends/e2b/connect.h"
#include "common/base/json.h"

#define AS_ROOT "Authorization: Basic cm9vdDo=" /* "root:" */

enum {
	LONGEST_COMPLAINT = 500
};

struct run {
	struct envd_script *script;
	GString *complaint;
	json_int_t status;
	bool left_running;
};

struct capture {
	GString *bytes;
	size_t limit;
};

static bool post(const struct envd *envd, const char *path, struct box_fetch request, bool as_root, GError **error)
{
	g_autofree char *url = g_strconcat(envd->url, path, NULL);
	g_auto(HttpReply) reply = { .at_most_once = g_str_has_suffix(path, "/SendInput") };
	const char *headers[] = {
		envd->id_header,
		"E2b-Sandbox-Port: " ENVD_PORT, /* NOLINT(bugprone-suspicious-missing-comma) */
		"Connect-Protocol-Version: 1",
		"Keepalive-Ping-Interval: 20",
		as_root ? AS_ROOT : "Authorization:", /* libcurl leaves an empty header out */
		envd->token_header,
		NULL,
	};

	request.method = "POST";
	request.url = url;
	request.headers = headers;
	if (!http_send(request, &reply, error))
		return false;
	if (reply.last.status == 200)
		return true;
	g_autofree char *cause = http_explain(&reply);

	return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "envd answered %s", cause);
}

static bool take_data(struct run *run, const json_t *data, GError **error)
{
	const char *output = box_json_string(data, "stdout");
	gsize length;
	g_autofree guchar *bytes = g_base64_decode(output ?: box_json_string(data, "stderr") ?: "", &length);

	if (output)
		return !run->script->output || run->script->output(run->script->user, bytes, length, error);
	g_string_append_len(run->complaint, (char *)bytes,
			    (gssize)MIN(length, LONGEST_COMPLAINT - run->complaint->len));
	return true;
}

static bool take_event(void *user, const json_t *message, GError **error)
{
	struct run *run = user;
	const json_t *event = json_object_get(message, "event"), *end = json_object_get(event, "end");

	if (run->script->started && json_object_get(event, "start"))
		run->script->started(run->script->user);
	/* Hanging up kills nothing. */
	run->left_running = run->script->tag && !run->script->output && json_object_get(event, "start");
	if (run->left_running)
		return box_fail(error, BOX_FAILED, NULL, "no longer listening");
	if (end) {
		run->script->ended = true;
		run->status = box_json_int(end, "exitCode"); /* envd leaves out a zero */
	}
	return take_data(run, json_object_get(event, "data"), error);
}

static bool feed(void *stream, const void *bytes, size_t length, GError **error)
{
	return connect_feed(stream, bytes, length, error);
}

static GString *start_request(const struct envd_script *script)
{
	g_autofree char *text = g_strconcat("box=" ENVD_DIRECTORY "\n", script->text, NULL);
	json_t *arguments = json_pack("[sss]", "-c", text, "box");

	for (const char *const *argument = script->arguments; argument && *argument; argument++)
		json_array_append_new(arguments, box_json_text(*argument));
	json_auto_t *request = json_pack("{s{ss so ss} sb ss*}", "process", "cmd", "/bin/sh", "args", arguments, "cwd",
					 "/", "stdin", script->tag != NULL, "tag", script->tag);

	return connect_wrap(request);
}

bool envd_run(const struct envd *envd, struct envd_script *script, GError **error)
{
	g_autoptr(GString) body = start_request(script);
	g_autoptr(GString) complaint = g_string_new(NULL);
	struct run run = { .script = script, .complaint = complaint };
	g_auto(ConnectStream) stream = { .take = take_event, .user = &run };
	struct box_fetch request = { .content_type = "application/connect+json",
				     .body = body->str,
				     .body_length = body->len,
				     .sink = feed,
				     .user = &stream };

	if (!post(envd, "/process.Process/Start", request, script->as_root, error)) {
		if (run.left_running)
			g_clear_error(error);
		return run.left_running;
	}
	if (!script->ended)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "envd's stream was cut short");
	return run.status == 0 || box_fail(error, BOX_FAILED, NULL, "a script in the sandbox exited with %d: %s",
					   (int)run.status, g_strchomp(complaint->str));
}

static bool keep(void *user, const void *bytes, size_t length, GError **error)
{
	struct capture *capture = user;

	if (length > capture->limit - capture->bytes->len)
		return box_fail(error, BOX_TOO_LARGE, NULL, "the sandbox's answer is over the limit of %zu bytes",
				capture->limit);
	g_string_append_len(capture->bytes, bytes, (gssize)length);
	return true;
}

GString *envd_capture(const struct envd *envd, struct envd_script *script, size_t limit, GError **error)
{
	g_autoptr(GString) bytes = g_string_new(NULL);
	struct capture capture = { bytes, limit };
	struct envd_script capturing = *script;

	capturing.output = keep;
	capturing.user = &capture;
	return envd_run(envd, &capturing, error) ? g_steal_pointer(&bytes) : NULL;
}

bool envd_send_input(const struct envd *envd, const char *tag, const void *bytes, size_t length, GError **error)
{
	g_autofree char *encoded = g_base64_encode(bytes, length);
	json_auto_t *message = json_pack("{s{ss} s{ss}}", "process", "tag", tag, "input", "stdin", encoded);
	g_autofree char *text = box_json_dump(message);

	return post(envd, "/process.Process/SendInput",
		    (struct box_fetch){ .content_type = "application/json", .body = text, .body_length = strlen(text) },
		    false, error);
}

bool envd_upload(const struct envd *envd, int file, const char *name, GError **error)
{
	g_autofree char *path = g_strconcat("/files?username=root&path=" ENVD_DIRECTORY "/", name, NULL);
	g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", file);

	return post(envd, path, (struct box_fetch){ .file = source }, false, error);
}

void envd_clear(struct envd *envd)
{
	g_free(envd->url);
	g_free(envd->id_header);
	g_free(envd->token_header);
}
