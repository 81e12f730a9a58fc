#include "box-langbot/rpc/call.h"

#include "box-langbot/rpc/connection.h"
#include "box-langbot/rpc/framing.h"
#include "common/base/json.h"

enum {
	MAX_ERROR_TEXT = 4096
};

struct open_call {
	struct call call;
	GList link;
	size_t weight; /* about the memory that its request takes */
};

/* Of all connections, newest first: cancelled in that order, none gets its turn because an older one has ended. */
static GQueue open_calls;

static const struct {
	enum box_error code;
	const char *name;
} error_classes[] = {
	{ BOX_CAPACITY, "BoxCapacityExceededError" },
	{ BOX_SESSION_NOT_FOUND, "BoxSessionNotFoundError" },
	{ BOX_SESSION_CONFLICT, "BoxSessionConflictError" },
	{ BOX_PROCESS_NOT_FOUND, "BoxManagedProcessNotFoundError" },
	{ BOX_PROCESS_CONFLICT, "BoxManagedProcessConflictError" },
	{ BOX_BACKEND_UNAVAILABLE, "BoxBackendUnavailableError" },
	{ BOX_DISABLED, "BoxBackendUnavailableError" },
	{ BOX_FAILED, "BoxError" },
	{ BOX_SESSION_LOST, "BoxError" },
};

static const char *class_of(const GError *error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(error_classes); i++)
		if (box_error_is(error, error_classes[i].code))
			return error_classes[i].name;
	return "BoxValidationError";
}

static char *envelope(json_int_t seq_id, int code, const char *message, json_t *data)
{
	json_auto_t *answer =
		json_pack("{sI si so so ss}", "seq_id", seq_id, "code", code, "message", box_json_text(message), "data",
			  data ? data : json_object(), "chunk_status", "continue");

	return box_json_dump(answer);
}

void call_send_failure(struct connection *connection, json_int_t seq_id, const char *error_class, const char *text)
{
	g_autoptr(GString) message = g_string_new_len(text, (gssize)framing_piece(text, strlen(text), MAX_ERROR_TEXT));

	/* LangBot looks for "CLASS:" anywhere in the message, and the text may quote a user. */
	g_string_replace(message, "Error:", "Error -", 0);
	g_string_prepend(g_string_prepend(message, ": "), error_class);
	g_autofree char *answer = envelope(seq_id, 1, message->str, NULL);

	connection_send(connection, answer);
}

struct call *call_new(struct connection *connection, const json_t *request, size_t weight)
{
	struct open_call *open = g_new0(struct open_call, 1);
	json_t *data = json_object_get(request, "data");

	open->call.connection = connection;
	open->call.seq_id = box_json_int(request, "seq_id");
	open->call.data = !data || json_is_null(data) ? json_object() : json_incref(data);
	open->weight = weight;
	open->link.data = open;
	g_queue_push_head_link(&open_calls, &open->link);
	connection->calls++;
	connection->weight += weight;
	return &open->call;
}

static void detach(struct call *call)
{
	struct open_call *open = (struct open_call *)call;

	if (!call->connection)
		return;
	g_queue_unlink(&open_calls, &open->link);
	call->connection->calls--;
	call->connection->weight -= open->weight;
	call->connection = NULL;
}

static void call_free(struct call *call)
{
	detach(call);
	json_decref(call->data);
	g_free(call->tenant);
	g_free(call);
}

void call_reply(struct call *call, json_t *data)
{
	g_autofree char *answer = envelope(call->seq_id, 0, "success", data);

	if (!answer) {
		call_fail_as(call, "BoxError", "the answer holds text that is not UTF-8");
	} else if (strlen(answer) > MAX_MESSAGE) {
		call_fail_as(call, "BoxError", "the answer is larger than the %d bytes that a message can hold",
			     MAX_MESSAGE);
	} else {
		connection_send(call->connection, answer);
		call_free(call);
	}
}

void call_fail_as(struct call *call, const char *error_class, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	call_send_failure(call->connection, call->seq_id, error_class, text);
	call_free(call);
}

void call_fail_with(struct call *call, const char *error_class, const GError *error)
{
	const char *hint = box_error_hint(error);

	call_fail_as(call, error_class, "%s%s%s", error->message, hint ? "; " : "", hint ? hint : "");
}

void call_fail(struct call *call, const GError *error)
{
	call_fail_with(call, class_of(error), error);
}

GHashTable *call_transfers(const struct call *call)
{
	return call->connection->transfers;
}

bool call_is_authenticated(const struct call *call)
{
	return call->connection->authenticated;
}

size_t calls_count_siblings(const struct call *call, size_t *weight)
{
	size_t count = 0;

	*weight = 0;
	for (const GList *each = open_calls.head; each; each = each->next) {
		const struct open_call *open = each->data;

		if (&open->call != call && g_strcmp0(open->call.tenant, call->tenant) == 0) {
			count++;
			*weight += open->weight;
		}
	}
	return count;
}

/* Cancelling one call can end others, so each search starts afresh. */
bool calls_cancel(bool (*matches)(const struct call *call, const void *what), const void *what)
{
	bool found = false;

	for (GList *each = open_calls.head; each;) {
		struct call *call = each->data;

		if (!matches(call, what)) {
			each = each->next;
			continue;
		}
		/* One that cannot be cancelled runs on, and its answer goes nowhere. */
		detach(call);
		if (call->cancel) {
			call->cancel(call->state);
			call_free(call);
		}
		found = true;
		each = open_calls.head;
	}
	return found;
}
