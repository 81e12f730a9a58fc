#include "common/client/job.h"

#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/idle.h"
#include "common/client/keeper.h"
#include "common/client/link.h"
#include "common/client/session-recall.h"
#include "common/spec/secrets.h"
#include "common/toolchains/project.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	MOST_ATTEMPTS = 20,
	LIST_PATIENCE_MS = 5000
};

struct box_job {
	const struct box_job_handlers *handlers;
	void *user;
	struct box_link *link; /* NULL once finished */
	char *tenant, *session, *socket_name;
	int (*connect)(void *user, GError **error);
	bool logged, may_start, accepted, paused;
	bool recorded, restarted;
	GError *unusable_workspace; /* the spec's */
	int attempts;
	char *request;
	GBytes *spawn;

	GString *input; /* waiting from `input_sent` on */
	size_t input_sent, input_in_flight;
	bool input_ending, input_wanted;
};

static const struct box_link_handlers link_handlers;

static void send_frame(struct box_job *job, enum box_frame_type type, const void *payload, size_t length)
{
	if (job->link)
		box_link_send(job->link, type, 0, payload, length);
}

static void send_request(struct box_job *job, int fd)
{
	job->link = box_link_new(fd, BOX_FROM_KEEPER, &link_handlers, job);
	box_link_pause(job->link, job->paused);
	send_frame(job, BOX_FRAME_REQUEST, job->request, strlen(job->request));
	if (job->spawn)
		send_frame(job, BOX_FRAME_SPAWN, g_bytes_get_data(job->spawn, NULL), g_bytes_get_size(job->spawn));
}

static void add_secret_values(json_t *json, const struct box_spec *spec, const json_t *known)
{
	if (spec->secrets)
		json_object_set_new(json, BOX_SECRET_VALUES, box_secret_values(spec->secrets, known));
}

/* The spec is read back from the request, since a second attempt comes when the caller may have freed its own. */
static bool recall(struct box_job *job, GError **error)
{
	json_auto_t *request = json_loads(job->request, JSON_ALLOW_NUL, NULL);
	json_t *json = json_object_get(request, "spec");
	g_autoptr(BoxSpec) spec = box_spec_from_json(json);

	spec->unusable_workspace = job->unusable_workspace ? g_error_copy(job->unusable_workspace) : NULL;
	if (!box_session_recall(spec, &job->restarted, error))
		return false;
	/* The record may have made a project of it, or taken its toolchains away. */
	if (job->spawn && spec->session) {
		json_t *plan = box_project_toolchains(spec);

		json_decref(spec->toolchains);
		spec->toolchains = plan;
	}
	json_object_update_new(json, box_spec_to_json(spec, BOX_SPEC_PRIVATE));
	add_secret_values(json, spec, json_object_get(json, BOX_SECRET_VALUES));
	g_free(job->request);
	job->request = box_json_dump(request);
	g_clear_error(&job->unusable_workspace);
	return true;
}

static int start_session(struct box_job *job, GError **error)
{
	int fd;

	while ((fd = box_connect_or_spawn(job->socket_name, NULL, error)) < 0 && box_error_is(*error, BOX_CAPACITY) &&
	       box_end_idlest_session())
		g_clear_error(error);
	return fd;
}

/* Only a session that is not running has its record read, so a warm command pays nothing for it. */
static int connect_or_restart(struct box_job *job, GError **error)
{
	int fd = box_keeper_connect(job->socket_name, NULL);

	if (fd >= 0 || (job->recorded && !recall(job, error)))
		return fd;
	/* Another client has started it meanwhile, and the record that was read may be that keeper's. */
	if (job->restarted && (fd = box_keeper_connect(job->socket_name, NULL)) >= 0) {
		job->restarted = false;
		return fd;
	}
	return start_session(job, error);
}

static int connect_to_peer(struct box_job *job, GError **error)
{
	if (job->connect)
		return job->connect(job->user, error);
	return job->may_start ? connect_or_restart(job, error) : box_keeper_connect(job->socket_name, error);
}

static bool reach_session(struct box_job *job, GError **error)
{
	g_autoptr(GError) failure = NULL;
	int fd = connect_to_peer(job, &failure);

	job->attempts++;
	if (fd >= 0)
		send_request(job, fd);
	else if (job->session && box_error_is(failure, BOX_SESSION_NOT_FOUND))
		box_fail(error, BOX_SESSION_NOT_FOUND, box_error_hint(failure), "the session \"%s\" is not running",
			 job->session);
	else
		g_propagate_error(error, g_steal_pointer(&failure));
	return fd >= 0;
}

static bool reach_keeper(struct box_job *job, const struct box_request *request, GError **error)
{
	if (job->socket_name)
		return reach_session(job, error);
	int fd = box_keeper_start_single(request->keeper_main, error);

	if (fd >= 0)
		send_request(job, fd);
	return fd >= 0;
}

static char *encode_request(const struct box_request *request)
{
	json_auto_t *json = json_pack("{si ss}", "protocol", BOX_PROTOCOL, "op", request->op);

	if (request->fields)
		json_object_update(json, request->fields);
	if (request->spec) {
		json_object_set_new(json, "spec", box_spec_to_json(request->spec, BOX_SPEC_PRIVATE));
		add_secret_values(json_object_get(json, "spec"), request->spec, request->spec->secret_values);
	}
	/* Each command brings those of its own PATH. */
	if (request->spec && request->launch)
		json_object_set_new(json_object_get(json, "spec"), "toolchains", box_project_toolchains(request->spec));
	return box_json_dump(json);
}

static bool check_size(const struct box_job *job, GError **error)
{
	if (strlen(job->request) <= BOX_MAX_MESSAGE && (!job->spawn || g_bytes_get_size(job->spawn) <= BOX_MAX_MESSAGE))
		return true;
	return box_fail(error, BOX_TOO_LARGE, "put the data in a file in the workspace",
			"the command and its environment are over the limit of %d MiB", BOX_MAX_MESSAGE >> 20);
}

/* A keeper logs its commands, but for those that never reach one, or whose keeper is killed. */
static void log_failure(const struct box_job *job, const GError *error)
{
	g_auto(BoxLaunch) launch = { 0 };

	/* Whoever names a session that has just ended starts it again, and asks once more. */
	if (!job->logged || box_error_is(error, BOX_SESSION_NOT_FOUND) ||
	    !box_launch_decode(g_bytes_get_data(job->spawn, NULL), g_bytes_get_size(job->spawn), &launch))
		return;
	json_t *fields = box_audit_refused(box_audit_command(&launch), error);

	if (job->accepted)
		json_object_set_new(fields, "outcome", json_string("lost"));
	box_audit_in(job->tenant, job->session, "command", fields);
}

struct box_job *box_job_start(const struct box_request *request, const struct box_job_handlers *handlers, void *user,
			      GError **error)
{
	/* The keeper checks too, but a command that never reached it would be logged with the value. */
	if (request->spec && request->launch && !box_spec_check_apart(request->spec, request->launch, error))
		return NULL;
	const struct box_spec *spec = request->spec;
	struct box_job *job = g_new(struct box_job, 1);

	*job = (struct box_job){
		.handlers = handlers,
		.user = user,
		.tenant = g_strdup(spec ? spec->tenant : request->tenant),
		.logged = request->launch && (!spec || spec->log),
		.session = g_strdup(spec ? spec->session : request->session),
		.may_start = spec != NULL,
		.recorded = spec && spec->recorded,
		.unusable_workspace = spec && spec->unusable_workspace ? g_error_copy(spec->unusable_workspace) : NULL,
		.connect = request->connect,
		.request = request->text ? g_strdup(request->text) : encode_request(request),
		.spawn = request->launch ? box_launch_encode(request->launch, 0) : NULL,
		.input = g_string_new(NULL),
	};
	job->socket_name =
		job->session ? box_keeper_socket_name(job->tenant, job->session) : g_strdup(request->socket_name);
	if (check_size(job, error) && reach_keeper(job, request, error))
		return job;
	log_failure(job, *error);
	box_job_free(job);
	return NULL;
}

void box_job_ask_again(struct box_job *job, const char *text)
{
	send_frame(job, BOX_FRAME_REQUEST, text, strlen(text));
}

void box_job_free(struct box_job *job)
{
	g_clear_pointer(&job->link, box_link_free);
	g_free(job->tenant);
	g_free(job->session);
	g_free(job->socket_name);
	g_free(job->request);
	g_clear_error(&job->unusable_workspace);
	g_bytes_unref(job->spawn);
	g_string_free(job->input, TRUE);
	g_free(job);
}

/* Input waits for ACCEPTED, since the request may still have to go to another keeper. */
static size_t send_within_window(struct box_job *job, const char *bytes, size_t length)
{
	size_t sent = 0;

	while (job->accepted && sent < length && job->input_in_flight < BOX_WINDOW) {
		size_t chunk = MIN(MIN(length - sent, BOX_MAX_CHUNK), BOX_WINDOW - job->input_in_flight);

		send_frame(job, BOX_FRAME_STDIN, bytes + sent, chunk);
		job->input_in_flight += chunk;
		sent += chunk;
	}
	return sent;
}

static bool send_waiting_input(struct box_job *job)
{
	GString *input = job->input;

	job->input_sent += send_within_window(job, input->str + job->input_sent, input->len - job->input_sent);
	if (job->input_sent > input->len / 2) {
		g_string_erase(input, 0, (gssize)job->input_sent);
		job->input_sent = 0;
	}
	if (input->len == 0 && job->accepted && job->input_ending) {
		job->input_ending = false;
		send_frame(job, BOX_FRAME_STDIN_END, NULL, 0);
	}
	return input->len == 0;
}

bool box_job_write(struct box_job *job, const char *bytes, size_t length)
{
	size_t sent = job->input->len ? 0 : send_within_window(job, bytes, length);

	g_string_append_len(job->input, bytes + sent, (gssize)(length - sent));
	job->input_wanted = job->input->len > 0;
	return !job->input_wanted;
}

void box_job_end_input(struct box_job *job)
{
	job->input_ending = true;
	send_waiting_input(job);
}

void box_job_send_aside(struct box_job *job, const char *text)
{
	send_frame(job, BOX_FRAME_ASIDE, text, strlen(text));
}

void box_job_pause_output(struct box_job *job, bool paused)
{
	job->paused = paused;
	if (job->link)
		box_link_pause(job->link, paused);
}

void box_job_resize(struct box_job *job, guint16 rows, guint16 columns)
{
	send_frame(job, BOX_FRAME_RESIZE, &(struct box_window){ rows, columns }, sizeof(struct box_window));
}

void box_job_signal(struct box_job *job, int number)
{
	send_frame(job, BOX_FRAME_SIGNAL, &(struct box_signal){ .number = number }, sizeof(struct box_signal));
}

void box_job_end(struct box_job *job, int number)
{
	send_frame(job, BOX_FRAME_END, &(struct box_signal){ .number = number }, sizeof(struct box_signal));
}

static void take_reply(struct box_job *job, const char *text, size_t length)
{
	json_auto_t *reply = json_loadb(text, length, JSON_ALLOW_NUL, NULL);
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&job->link, box_link_free);
	if (box_json_string(reply, "warning"))
		box_warn("%s", box_json_string(reply, "warning"));
	if (!box_json_bool(reply, "ok"))
		box_error_from_json(reply, &error);
	job->handlers->finished(job->user, error ? NULL : reply, error);
}

static void take_ack(struct box_job *job, const char *payload)
{
	struct box_ack ack;

	memcpy(&ack, payload, sizeof(ack));
	job->input_in_flight -= MIN(job->input_in_flight, ack.bytes);
	if (send_waiting_input(job) && job->input_wanted) {
		job->input_wanted = false;
		if (job->handlers->wants_input)
			job->handlers->wants_input(job->user);
	}
}

static bool on_frame(void *user, const struct box_frame *frame, const char *payload)
{
	struct box_job *job = user;

	if (frame->type == BOX_FRAME_ACCEPTED) {
		job->accepted = true;
		if (job->restarted)
			box_session_report_restart(job->session);
		send_waiting_input(job);
		if (job->handlers->accepted)
			job->handlers->accepted(job->user);
	} else if (frame->type == BOX_FRAME_ACK) {
		take_ack(job, payload);
	} else if (frame->type == BOX_FRAME_REPLY && job->handlers->replied) {
		job->handlers->replied(job->user, frame->channel, payload, frame->length);
	} else if (frame->type == BOX_FRAME_REPLY) {
		take_reply(job, payload, frame->length);
	} else if (frame->type == BOX_FRAME_NOTICE) {
		g_autofree char *text = g_strndup(payload, frame->length);

		if (job->handlers->notice)
			job->handlers->notice(job->user, text);
	} else if (frame->type == BOX_FRAME_ASIDE) {
		if (job->handlers->aside)
			job->handlers->aside(job->user, payload, frame->length);
	} else if (frame->type == BOX_FRAME_PUBLISHED) {
		/* The terminal may be raw by now. */
		fprintf(stderr, "box: %.*s%s\n", (int)frame->length, payload, isatty(STDERR_FILENO) ? "\r" : "");
	} else if (job->handlers->output) {
		job->handlers->output(job->user, frame->type == BOX_FRAME_STDOUT ? 1 : 2, payload, frame->length);
	}
	return true;
}

static void on_closed(void *user, bool malformed)
{
	struct box_job *job = user;
	g_autoptr(GError) error = NULL;

	g_clear_pointer(&job->link, box_link_free);
	/* A keeper that was ending, or failed to start for another client, did nothing with the request. */
	if (!job->accepted && !malformed && job->socket_name && job->attempts < MOST_ATTEMPTS)
		reach_session(job, &error);
	else
		box_fail(&error, BOX_SESSION_LOST, "the next command starts a new one",
			 "the sandbox is gone: its keeper was killed");
	if (!error)
		return;
	log_failure(job, error);
	job->handlers->finished(job->user, NULL, error);
}

static const struct box_link_handlers link_handlers = { .frame = on_frame, .closed = on_closed };

void box_show_notice(void *user G_GNUC_UNUSED, const char *text)
{
	struct winsize size;

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0)
		return;
	g_autofree char *line = box_printable(text);

	/* A line that wraps could not be overwritten. */
	fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : 79, line);
}

void box_answer_take(void *answer, json_t *reply, const GError *error)
{
	*(struct box_answer *)answer = (struct box_answer){ json_incref(reply), error ? g_error_copy(error) : NULL };
}

static gboolean on_no_answer(void *timer)
{
	*(guint *)timer = 0;
	return G_SOURCE_REMOVE;
}

bool box_answer_wait(const struct box_answer *answer, guint patience_ms)
{
	guint timer = 0;

	if (patience_ms)
		timer = g_timeout_add_full(G_PRIORITY_LOW, patience_ms, on_no_answer, &timer, NULL);
	while (!answer->reply && !answer->error && (timer || !patience_ms))
		g_main_context_iteration(NULL, TRUE);
	g_clear_handle_id(&timer, g_source_remove);
	return answer->reply || answer->error;
}

json_t *box_ask(const struct box_request *request, guint patience_ms, GError **error)
{
	static const struct box_job_handlers handlers = { .notice = box_show_notice, .finished = box_answer_take };
	struct box_answer answer = { 0 };
	struct box_job *job = box_job_start(request, &handlers, &answer, error);

	if (!job)
		return NULL;
	box_answer_wait(&answer, patience_ms);
	if (answer.error)
		g_propagate_error(error, answer.error);
	else if (!answer.reply)
		box_fail(error, BOX_FAILED, "it may still be starting", "a session's keeper does not answer");
	box_job_free(job);
	return answer.reply;
}

static int compare_creation(const void *a, const void *b)
{
	return g_strcmp0(box_json_string(*(json_t *const *)a, "created_at"),
			 box_json_string(*(json_t *const *)b, "created_at"));
}

json_t *box_list_sessions(GError **error)
{
	g_autoptr(GPtrArray) sockets = box_keeper_list_sockets(error);
	g_autoptr(GPtrArray) found = g_ptr_array_new();

	if (!sockets)
		return NULL;
	for (guint i = 0; i < sockets->len; i++) {
		struct box_request show = { .op = "show", .socket_name = sockets->pdata[i] };
		g_autoptr(GError) failure = NULL;
		json_auto_t *reply = box_ask(&show, LIST_PATIENCE_MS, &failure);

		if (reply)
			g_ptr_array_add(found, json_incref(json_object_get(reply, "session")));
		else if (!box_error_is(failure, BOX_SESSION_NOT_FOUND))
			box_warn("%s", failure->message);
	}
	json_t *sessions = json_array();

	g_ptr_array_sort(found, compare_creation);
	for (guint i = 0; i < found->len; i++)
		json_array_append_new(sessions, found->pdata[i]);
	return sessions;
}
