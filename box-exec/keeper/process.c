#include "box-exec/keeper/process.h"

#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/client.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/logs.h"
#include "box-exec/keeper/result.h"
#include "common/base/json.h"
#include "common/base/text.h"

#include <signal.h>

enum {
	STDERR_TAIL_CHARACTERS = 4000,
	STDERR_TAIL_BYTES = 4 * STDERR_TAIL_CHARACTERS,
	MOST_IN_BACKGROUND = 16,
	MOST_EXITED = 256,
	MOST_EXITED_LOG_BYTES = 32 << 20,
};

struct process {
	char *name;
	struct command *command; /* NULL once it has finished */
	json_t *about;           /* the client's own notes */
	struct logs logs;
	struct ring held, stderr_tail; /* `held` is the stdout that waits for a client to attach */
	guint64 handed_over;           /* the offset in `held` that clients have reached */
	gint64 started_at, exited_at;
	GQueue unlogged;  /* what was typed, until box-init has said whether it is a password */
	char *checkpoint; /* from before the last input; may be NULL */
	bool background;  /* a model started it, and may steer it */
	bool tty, input_ended;
	bool doomed; /* it is being killed, and will be forgotten */
};

static GList *processes; /* the newest first */

static void forget(struct process *process)
{
	processes = g_list_remove(processes, process);
	g_free(process->name);
	g_free(process->checkpoint);
	json_decref(process->about);
	g_queue_clear_full(&process->unlogged, g_free);
	logs_clear(&process->logs);
	ring_clear(&process->held);
	ring_clear(&process->stderr_tail);
	g_free(process);
}

void processes_free(void)
{
	while (processes)
		forget(processes->data);
}

static struct process *find(const char *name, GError **error)
{
	for (const GList *link = processes; link; link = link->next)
		if (g_strcmp0(((struct process *)link->data)->name, name) == 0)
			return link->data;
	box_fail(error, BOX_PROCESS_NOT_FOUND, "`box session show` lists its processes",
		 "the session \"%s\" has no process named \"%s\"", keeper.sandbox.spec->session, name);
	return NULL;
}

static void forget_oldest_exited(void)
{
	guint exited = 0;
	size_t log_bytes = 0;

	for (GList *next, *link = processes; link; link = next) {
		struct process *process = link->data;

		next = link->next;
		if (process->command)
			continue;
		log_bytes += ring_length(&process->logs.ring);
		if (++exited > MOST_EXITED)
			forget(process);
		else if (log_bytes > MOST_EXITED_LOG_BYTES)
			ring_clear(&process->logs.ring);
	}
}

struct command *process_start(const json_t *request, struct box_launch *launch, GError **error)
{
	const char *name = box_json_string(request, "process");
	struct process *process = find(name, NULL);
	bool background = box_json_bool(request, "background");

	if (process && process->command) {
		box_fail(error, BOX_PROCESS_CONFLICT, "end it with `box session kill`, or choose another name",
			 "the process \"%s\" is already running", name);
		return NULL;
	}
	if (background && keeper.in_background >= MOST_IN_BACKGROUND) {
		box_fail(error, BOX_CAPACITY, "list them with the process tool, and kill one",
			 "%d commands are running in the background, which is the limit", MOST_IN_BACKGROUND);
		return NULL;
	}
	struct command *command =
		command_start(launch, json_number_value(json_object_get(request, "timeout_sec")), error);

	if (!command)
		return NULL;
	if (process)
		forget(process);
	command->process = g_new(struct process, 1);
	*command->process = (struct process){
		.name = g_strdup(name),
		.command = command,
		.about = json_incref(json_object_get(request, "about")),
		.logs = LOGS_INIT,
		.held.capacity = BOX_WINDOW,
		.stderr_tail.capacity = STDERR_TAIL_BYTES,
		.started_at = g_get_real_time(),
		.background = background,
		.tty = launch->tty,
	};
	keeper.in_background += background;
	if (box_json_bool(request, "lossless"))
		command->unread = &command->process->held;
	processes = g_list_prepend(processes, command->process);
	forget_oldest_exited();
	return command;
}

static void hand_over_held_output(struct process *process, struct client *client)
{
	struct ring *held = &process->held;
	size_t length;

	if (held->start > process->handed_over) {
		g_autofree char *note =
			g_strdup_printf("box: %" G_GUINT64_FORMAT " bytes of earlier output were dropped\n",
					held->start - process->handed_over);

		box_link_send(client->link, BOX_FRAME_STDERR, 0, note, strlen(note));
	}
	for (guint64 offset = held->start; offset < held->end; offset += length) {
		const char *bytes = ring_peek(held, offset, &length);

		length = MIN(length, BOX_MAX_CHUNK);
		box_link_send(client->link, BOX_FRAME_STDOUT, 0, bytes, length);
	}
	process->handed_over = held->end;
	ring_clear(held);
}

bool process_attach(struct client *client, const char *name, GError **error)
{
	struct process *process = find(name, error);

	if (!process)
		return false;
	if (process->command && process->command->client)
		return box_fail(error, BOX_PROCESS_CONFLICT, "try again when it has left",
				"another client is attached to the process \"%s\"", name);
	hand_over_held_output(process, client);
	if (!process->command) {
		client_reply(client, json_pack("{sb sO}", "ok", true, "result", process->logs.result));
		return true;
	}
	client->command = process->command;
	client->command->client = client;
	command_grant_credit(client->command);
	return true;
}

bool process_logs(struct client *client, const char *name, GError **error)
{
	struct process *process = find(name, error);

	return process && logs_serve(&process->logs, client, error);
}

static void end_input(struct process *process)
{
	process->input_ended = true;
	command_take_frame(process->command, &(struct box_frame){ .type = BOX_FRAME_STDIN_END }, NULL);
}

bool process_kill(struct client *client, const char *name, GError **error)
{
	struct process *process = find(name, error);

	if (!process)
		return false;
	struct command *command = process->command;

	if (!command) {
		forget(process);
		client_reply(client, json_pack("{sb}", "ok", true));
		return true;
	}
	client->awaited = process;
	process->doomed = true;
	command->unread = NULL;
	command_end(command, 0);
	end_input(process);
	command_grant_credit(command);
	return true;
}

/* The keeper logs it, since the client may be killed while it waits for the answer. */
static void send_input(struct process *process, const char *input, bool logged)
{
	g_autofree char *text = logged ? g_strdup(input) : NULL;

	if (logged && process->tty) {
		g_queue_push_tail(&process->unlogged, g_steal_pointer(&text));
		command_take_frame(process->command, &(struct box_frame){ .type = BOX_FRAME_ASK_PROMPT }, NULL);
	} else if (logged) {
		audit_input(process->name, text, process->checkpoint);
	}
	command_take_frame(process->command, &(struct box_frame){ strlen(input), 0, BOX_FRAME_STDIN }, input);
}

bool process_take_prompt(struct process *process, bool is_password)
{
	g_autofree char *text = g_queue_pop_head(&process->unlogged);

	if (text)
		audit_input(process->name, is_password ? NULL : text, process->checkpoint);
	return text != NULL;
}

/* Without a terminal nothing else would act on Ctrl-C and Ctrl-D. */
static bool type(struct process *process, const char *input, bool logged, GError **error)
{
	struct command *command = process->command;
	struct box_signal interrupt = { .number = SIGINT };
	size_t length = strlen(input);

	if (!command)
		return box_fail(error, BOX_PROCESS_CONFLICT, "read gives its last output and its exit code",
				"the process \"%s\" has ended", process->name);
	if (!process->tty && g_str_equal(input, "\3"))
		return command_take_frame(command, &(struct box_frame){ sizeof(interrupt), 0, BOX_FRAME_SIGNAL },
					  (const char *)&interrupt);
	if (process->input_ended)
		return box_fail(error, BOX_PROCESS_CONFLICT, NULL, "the input of \"%s\" has been closed",
				process->name);
	if (command->unacknowledged[STDIN_FILENO] + length > BOX_MAX_CHUNK)
		return box_fail(error, BOX_TOO_LARGE, "put long input in a file",
				"more than %d KiB of input would be waiting for \"%s\", so none of this was sent",
				BOX_MAX_CHUNK >> 10, process->name);
	if (!process->tty && g_str_equal(input, "\4"))
		end_input(process);
	else if (length > 0)
		send_input(process, input, logged);
	return true;
}

bool process_steer(struct client *client, const char *name, GError **error)
{
	struct process *process = find(name, NULL);
	const char *input = box_json_string(client->request, "input");

	if (!process || !process->background)
		return box_fail(error, BOX_PROCESS_NOT_FOUND, "the action list gives those that there are",
				"there is no background process \"%.100s\"", name);
	if (input) {
		g_free(process->checkpoint);
		process->checkpoint = g_strdup(client->checkpoint);
	}
	if (input && !type(process, input, box_json_bool(client->request, "log"), error))
		return false;
	if (process->command && box_json_bool(client->request, "end")) {
		command_end(process->command, SIGTERM);
		/* An interactive shell ignores TERM. */
		end_input(process);
	}
	return logs_serve(&process->logs, client, error);
}

void process_take_output(struct process *process, int stream, const char *bytes, size_t length)
{
	logs_add(&process->logs, bytes, length);
	if (stream == STDERR_FILENO)
		ring_add(&process->stderr_tail, bytes, length);
	else if (!process->command->client && !process->background)
		ring_add(&process->held, bytes, length);
}

void process_finish(struct process *process)
{
	logs_finish(&process->logs, command_result(g_steal_pointer(&process->command)));
	keeper.in_background -= process->background;
	process->exited_at = g_get_real_time();
	for (const GList *link = keeper.clients; link; link = link->next)
		if (((struct client *)link->data)->awaited == process)
			client_reply(link->data, json_pack("{sb}", "ok", true));
	if (process->doomed)
		forget(process);
}

static json_t *last_characters(const struct ring *ring)
{
	g_autoptr(GString) bytes = ring_tail(ring, ring->capacity);
	g_autofree char *text = g_utf8_make_valid(bytes->str, (gssize)bytes->len);
	glong length = g_utf8_strlen(text, -1);

	return json_string(g_utf8_offset_to_pointer(text, MAX(length - STDERR_TAIL_CHARACTERS, 0)));
}

static json_t *describe(const struct process *process)
{
	const struct command *command = process->command;
	/* It has exited once its last output is in, unless that may be waiting for a client. */
	bool held_up = command && command->ended && !command->awaited_walk && (command->client || command->unread);
	json_auto_t *result = held_up ? command_result(command) : json_incref(process->logs.result);
	g_autofree char *started_at = box_timestamp(process->started_at);
	g_autofree char *exited_at = process->exited_at ? box_timestamp(process->exited_at) : NULL;

	return json_pack("{ss ss sO? sO? sb ss ss? so sO* sO*}", "name", process->name, "status",
			 result ? "exited" : "running", "exit_code", json_object_get(result, "exit_code"), "limit_hit",
			 json_object_get(result, "limit_hit"), "attached", command && command->client, "started_at",
			 started_at, "exited_at", exited_at, "stderr_tail", last_characters(&process->stderr_tail),
			 "about", process->about, "disk_notice", json_object_get(result, "disk_notice"));
}

json_t *processes_describe(void)
{
	json_t *list = json_array();

	for (const GList *link = g_list_last(processes); link; link = link->prev)
		json_array_append_new(list, describe(link->data));
	return list;
}
