#include "box-mcp/remote/exchange.h"

#include "box-mcp/remote/routing.h"
#include "box-mcp/rpc/rpc.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <poll.h>
#include <stdio.h>
#include <sys/timerfd.h>

enum {
	USUAL_RETRY_MS = 1000,
	FIELD_ROOM = 64,
	/* A stream that the server closes after its answer leaves the connection fit for another request. */
	CLOSING_MS = 1000,
};

static GMutex lock;
static GList *under_way;
static char *session;
static json_t *legacy_version;

static const json_t *id_of(const struct exchange *exchange)
{
	return json_object_get(exchange->message, "method") ? json_object_get(exchange->message, "id") : NULL;
}

static const json_t *modern_version(const struct exchange *exchange)
{
	return mcp_meta(json_object_get(exchange->message, "params"), MCP_META_VERSION);
}

bool exchange_is_modern(const struct exchange *exchange)
{
	return modern_version(exchange) != NULL;
}

bool exchange_is(const struct exchange *exchange, const char *method)
{
	return g_strcmp0(box_json_string(exchange->message, "method"), method) == 0;
}

void exchange_end_in(struct exchange *exchange, guint ms)
{
	const struct itimerspec when = { .it_value = { ms / 1000, (ms % 1000) * 1000000L + 1 } };

	timerfd_settime(exchange->timer, 0, &when, NULL);
}

bool exchange_wait(const struct exchange *exchange, guint64 ms)
{
	return poll(&(struct pollfd){ exchange->timer, POLLIN, 0 }, 1, (int)ms) == 0;
}

bool exchange_cancel(const json_t *id)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	for (GList *each = under_way; each; each = each->next)
		if (json_equal(id_of(each->data), id))
			exchange_end_in(each->data, 0);
	return legacy_version != NULL;
}

char *exchange_session(void)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	return g_strdup(session);
}

/* In JSON a line break can only be space. */
static void write_line(char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] == '\n' || text[i] == '\r')
			text[i] = ' ';
	flockfile(stdout);
	fwrite(text, 1, length, stdout);
	putchar('\n');
	fflush(stdout);
	funlockfile(stdout);
}

void exchange_write(json_t *message)
{
	g_autofree char *text = rpc_dump(message);

	write_line(text, strlen(text));
	json_decref(message);
}

static void begin_session(const struct exchange *exchange, const json_t *result)
{
	const char *id = g_hash_table_lookup(exchange->reply.headers, "mcp-session-id");
	const char *version = box_json_string(result, "protocolVersion");
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (!mcp_is_legacy_version(version))
		return;
	g_free(session);
	session = id && *id && !strchr(id, '\r') ? g_strdup(id) : NULL;
	json_decref(legacy_version);
	legacy_version = json_string(version);
}

static void take_answer(struct exchange *exchange, GString *text)
{
	bool begins = exchange_is(exchange, "initialize");
	bool lists = exchange_is_modern(exchange) && exchange_is(exchange, "tools/list");
	json_auto_t *answer = begins || lists || exchange->quiet ? rpc_parse(text->str, text->len, NULL) : NULL;
	const json_t *result = json_object_get(answer, "result");

	exchange->answered = true;
	exchange_end_in(exchange, CLOSING_MS);
	if (begins)
		begin_session(exchange, result);
	bool changed = lists && routing_learn(json_object_get(result, "tools"));

	if (exchange->quiet)
		exchange->answer = json_incref(answer);
	else if (changed)
		exchange_write(json_incref(answer));
	else
		write_line(text->str, text->len);
}

static void on_message(void *user, GString *text)
{
	struct exchange *exchange = user;
	struct box_json_skim skim = { 0 };

	box_json_skim_add(&skim, text->str, text->len);
	json_auto_t *outline = box_json_skim_parse(&skim);
	const json_t *answered = json_object_get(outline, "method") ? NULL : json_object_get(outline, "id");

	if (!exchange->answered && json_equal(answered, id_of(exchange))) {
		take_answer(exchange, text);
		return;
	}
	write_line(text->str, text->len);
	/* A server may answer on another stream than the request's. */
	if (answered)
		exchange_cancel(answered);
}

struct exchange *exchange_new(json_t *message)
{
	struct exchange *exchange = g_new0(struct exchange, 1);
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	exchange->message = json_incref(message);
	exchange->stream =
		(struct sse){ on_message, exchange, RPC_MAX_MESSAGE + FIELD_ROOM, .retry_ms = USUAL_RETRY_MS };
	exchange->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (exchange->timer < 0)
		g_error("cannot make a timer");
	under_way = g_list_prepend(under_way, exchange);
	return exchange;
}

void exchange_free(struct exchange *exchange)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	under_way = g_list_remove(under_way, exchange);
	json_decref(exchange->message);
	json_decref(exchange->answer);
	box_fetch_reply_clear(&exchange->reply);
	box_close_fd(&exchange->timer);
	g_free(exchange->stream.last_id);
	g_free(exchange->session);
	g_free(exchange);
}

static void add_session(struct exchange *exchange, GPtrArray *headers)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

	if (g_strcmp0(exchange->session, session) != 0)
		g_clear_pointer(&exchange->stream.last_id, g_free);
	g_free(exchange->session);
	exchange->session = g_strdup(session);
	routing_add_header(headers, "MCP-Protocol-Version", legacy_version);
	if (session)
		g_ptr_array_add(headers, g_strconcat("Mcp-Session-Id: ", session, NULL));
}

bool exchange_send(struct exchange *exchange, const char *method, GError **error)
{
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *body = g_str_equal(method, "POST") ? rpc_dump(exchange->message) : NULL;

	if (exchange_is_modern(exchange)) {
		routing_add_header(headers, "MCP-Protocol-Version", modern_version(exchange));
		routing_add_all(headers, exchange->message);
	} else if (!exchange_is(exchange, "initialize")) {
		add_session(exchange, headers);
	}
	if (!body && exchange->stream.last_id)
		g_ptr_array_add(headers, g_strconcat("Last-Event-ID: ", exchange->stream.last_id, NULL));
	return http_send(&(struct http_request){ method, body, headers, &exchange->stream, exchange->timer },
			 &exchange->reply, error);
}
