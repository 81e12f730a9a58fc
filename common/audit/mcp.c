#include "common/audit/mcp.h"

#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/settings/config.h"

enum {
	LONGEST_TOKEN = 1024,
	LONGEST_KEY = 16,
	MOST_WAITING = 1024,
};

/* Makes of each message a small one, with only the members that say which call it is and how it went. */
struct reader {
	size_t depth, length;
	bool in_string, escaped;
	char token[LONGEST_TOKEN], keys[2][LONGEST_KEY]; /* keys are quoted */
	json_t *message;
	void (*found)(void *user, json_t *message);
	void *user;
};

struct call {
	json_t *request;
	gint64 started;
};

struct box_mcp_tap {
	char *tenant, *session, *server;
	json_t *rights;
	struct reader requests, responses;
	GQueue waiting;
};

static bool is_at(const struct reader *reader, const char *outer, const char *inner)
{
	return reader->depth == (inner ? 2 : 1) && g_str_equal(reader->keys[0], outer) &&
	       (!inner || g_str_equal(reader->keys[1], inner));
}

static void end_value(struct reader *reader)
{
	static const struct {
		const char *outer, *inner, *name;
	} wanted[] = {
		{ "\"id\"", NULL, "id" },
		{ "\"method\"", NULL, "method" },
		{ "\"params\"", "\"name\"", "name" },
		{ "\"params\"", "\"requestId\"", "requestId" },
		{ "\"result\"", "\"isError\"", "isError" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
		if (is_at(reader, wanted[i].outer, wanted[i].inner))
			json_object_set_new(reader->message, wanted[i].name,
					    json_loadb(reader->token, reader->length, JSON_DECODE_ANY, NULL));
}

static void end_key(struct reader *reader)
{
	if (reader->depth == 1 || reader->depth == 2)
		g_snprintf(reader->keys[reader->depth - 1], LONGEST_KEY, "%.*s", (int)reader->length, reader->token);
	if (is_at(reader, "\"result\"", NULL))
		json_object_set_new(reader->message, "result", json_true());
}

static void reset(struct reader *reader)
{
	g_clear_pointer(&reader->message, json_decref);
	reader->depth = reader->length = 0;
	reader->in_string = reader->escaped = false;
}

/* A batch's own brackets do not count, so its messages are read like any others. */
static void take_punctuation(struct reader *reader, char byte)
{
	if (byte == ':') {
		end_key(reader);
	} else if (byte == '{' || (byte == '[' && reader->depth > 0)) {
		if (reader->depth++ == 0)
			reader->message = json_object();
		if (reader->depth <= 2)
			*reader->keys[reader->depth - 1] = '\0';
	} else if (reader->depth > 0) {
		end_value(reader);
		if (byte != ',' && --reader->depth == 0) {
			reader->found(reader->user, reader->message);
			reset(reader);
		}
	}
	reader->length = 0;
}

static void take_byte(struct reader *reader, char byte)
{
	if (reader->escaped) {
		reader->escaped = false;
	} else if (byte == '"') {
		reader->in_string = !reader->in_string;
	} else if (reader->in_string) {
		reader->escaped = byte == '\\';
	} else if (byte == '{' || byte == '}' || byte == '[' || byte == ']' || byte == ',' || byte == ':') {
		take_punctuation(reader, byte);
		return;
	} else if (g_ascii_isspace(byte)) {
		return;
	}
	if (reader->length < LONGEST_TOKEN)
		reader->token[reader->length++] = byte;
}

/* Nearly all of a long message is the inside of strings. This stops at a quote, or at the backslashes before one. */
static const char *skip_text(const char *at, const char *end)
{
	const char *quote = memchr(at, '"', end - at), *stop = quote ? quote : end;

	while (stop > at && stop[-1] == '\\')
		stop--;
	return stop;
}

static void read_line_part(struct reader *reader, const char *at, const char *end)
{
	while (at < end) {
		if (reader->in_string && !reader->escaped && *at != '\\' &&
		    (reader->depth > 2 || reader->length == LONGEST_TOKEN))
			at = skip_text(at, end);
		if (at < end)
			take_byte(reader, *at++);
	}
}

static void read_bytes(struct reader *reader, const char *at, size_t length)
{
	for (const char *end = at + length; at < end;) {
		const char *newline = memchr(at, '\n', end - at);

		read_line_part(reader, at, newline ? newline : end);
		if (!newline)
			return;
		reset(reader);
		at = newline + 1;
	}
}

static const char *name_outcome(bool has_result, bool is_error)
{
	if (!has_result)
		return "failed";
	return is_error ? "tool_error" : "ok";
}

const char *box_mcp_outcome(const json_t *response)
{
	const json_t *result = json_object_get(response, "result");

	return name_outcome(result != NULL, box_json_bool(result, "isError"));
}

static void note_outcome(void *outcome, json_t *message)
{
	*(const char **)outcome = name_outcome(box_json_bool(message, "result"), box_json_bool(message, "isError"));
}

const char *box_mcp_outcome_of_line(const char *line, size_t length)
{
	const char *outcome = "failed";
	struct reader reader = { .found = note_outcome, .user = (void *)&outcome };

	read_bytes(&reader, line, length);
	reset(&reader);
	return outcome;
}

json_t *box_mcp_call_fields(const char *server, const char *method, const char *tool, gint64 started,
			    const char *outcome)
{
	return json_pack("{so so so ss sI}", "server", box_json_text(server), "method", box_json_text(method), "tool",
			 box_json_text(g_strcmp0(method, "tools/call") == 0 ? tool : NULL), "outcome", outcome,
			 "duration_ms", (json_int_t)(g_get_monotonic_time() - started) / 1000);
}

static void finish(struct box_mcp_tap *tap, GList *link, const char *outcome)
{
	if (!link)
		return;
	g_autofree struct call *call = link->data;
	json_auto_t *request = call->request;
	json_t *fields = box_mcp_call_fields(tap->server, box_json_string(request, "method"),
					     box_json_string(request, "name"), call->started, outcome);

	g_queue_delete_link(&tap->waiting, link);
	json_object_update(fields, tap->rights);
	box_audit_in(tap->tenant, tap->session, "mcp", fields);
}

static int compare_id(const void *call, const void *id)
{
	return !json_equal(json_object_get(((const struct call *)call)->request, "id"), id);
}

static GList *find_call(struct box_mcp_tap *tap, const json_t *id)
{
	return g_queue_find_custom(&tap->waiting, id, compare_id);
}

static void on_request(void *user, json_t *message)
{
	struct box_mcp_tap *tap = user;
	const char *method = box_json_string(message, "method");

	if (g_strcmp0(method, "notifications/cancelled") == 0)
		finish(tap, find_call(tap, json_object_get(message, "requestId")), "cancelled");
	if (!method || g_str_equal(method, "ping") || g_str_has_prefix(method, "notifications/"))
		return;
	if (tap->waiting.length == MOST_WAITING)
		finish(tap, tap->waiting.head, "unanswered");
	g_queue_push_tail(&tap->waiting, g_memdup2(&(struct call){ json_incref(message), g_get_monotonic_time() },
						   sizeof(struct call)));
}

static void on_response(void *tap, json_t *message)
{
	const char *outcome;

	note_outcome((void *)&outcome, message);
	if (!json_object_get(message, "method"))
		finish(tap, find_call(tap, json_object_get(message, "id")), outcome);
}

struct box_mcp_tap *box_mcp_tap_new(const struct box_spec *spec, const char *server)
{
	if (!box_config_bool("log.enabled"))
		return NULL;
	struct box_mcp_tap *tap = g_new0(struct box_mcp_tap, 1);

	tap->tenant = g_strdup(spec->tenant);
	tap->session = g_strdup(spec->session);
	tap->rights = box_audit_rights(spec);
	tap->server = g_strdup(server);
	tap->requests = (struct reader){ .found = on_request, .user = tap };
	tap->responses = (struct reader){ .found = on_response, .user = tap };
	return tap;
}

void box_mcp_tap_to_server(struct box_mcp_tap *tap, const char *bytes, size_t length)
{
	if (tap)
		read_bytes(&tap->requests, bytes, length);
}

void box_mcp_tap_from_server(struct box_mcp_tap *tap, const char *bytes, size_t length)
{
	if (tap)
		read_bytes(&tap->responses, bytes, length);
}

void box_mcp_tap_free(struct box_mcp_tap *tap)
{
	if (!tap)
		return;
	while (tap->waiting.head)
		finish(tap, tap->waiting.head, "unanswered");
	reset(&tap->requests);
	reset(&tap->responses);
	g_free(tap->tenant);
	g_free(tap->session);
	g_free(tap->server);
	json_decref(tap->rights);
	g_free(tap);
}
