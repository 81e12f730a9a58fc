/*
 * What the keeper makes of box-init's frames, while two commands run and a client is connected to a published port.
 * The rest of the keeper is replaced below.
 */
#include "box-exec/channels.h"
#include "box-exec/keeper/allocation.h"
#include "box-exec/keeper/audit.h"
#include "box-exec/keeper/client.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/init-link.h"
#include "box-exec/keeper/network.h"
#include "box-exec/keeper/offline.h"
#include "box-exec/keeper/ports.h"
#include "box-exec/keeper/process.h"
#include "box-exec/keeper/protection.h"
#include "box-exec/keeper/session.h"
#include "common/base/json.h"
#include "common/spec/mount.h"
#include "common/workspace/usage.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

enum {
	COMMANDS = 2,
	STDIN_SENT = 1000,
	CAP_ROOM = 1 << 20,
	RESERVE_ROOM = 1 << 30,
};

/* However box-init lies, a client gets one reply at most, and a sound one. */
void client_reply(struct client *client, json_t *reply)
{
	const json_t *result = json_object_get(reply, "result");
	json_int_t code = box_json_int(result, "exit_code");

	g_assert_false(client->replied);
	client->replied = true;
	g_assert_true(json_is_integer(json_object_get(result, "exit_code")) && code >= 0 && code <= 255);
	g_assert_true(box_json_bool(result, "ok") == (code == 0));
	g_assert_true(box_json_int(result, "cpu_ms") >= 0 && box_json_int(result, "peak_memory_bytes") >= 0);
	json_decref(reply);
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// clang-format off
void session_touch(void) {}
bool ports_take_frame(const struct box_frame *frame, const char *payload) { return channels_take_frame(frame, payload); }
void ports_resume(void) {}
json_t *ports_describe(void) { abort(); }
void audit_end(struct command *command) {}
void offline_note_exit(struct command *command) {}
void protection_take_output(struct command *command, const char *bytes, size_t length) {}
void protection_conclude(struct command *command) {}
json_t *box_spec_to_json(const struct box_spec *spec, enum box_spec_view view) { return json_object(); }
void network_take_decisions(void) {}
void network_describe_refusals(const struct command *command, json_t *result) {}
void process_take_output(struct process *process, int stream, const char *bytes, size_t length) { abort(); }
bool process_take_prompt(struct process *process, bool is_password) { abort(); }
void process_finish(struct process *process) { abort(); }
struct limit_hits limits_count_hits(struct limits *limits) { abort(); }
struct disk_quota_mark disk_quota_mark(struct disk_quota *quota) { abort(); }
bool disk_quota_was_hit(struct disk_quota *quota, const struct disk_quota_mark *before, bool failed) { abort(); }
guint64 disk_watch_before_command(struct disk_watch *watch) { abort(); }
guint64 disk_watch_after_command(struct disk_watch *watch, guint64 tag) { return 0; }
guint64 disk_watch_before_claim(struct disk_watch *watch, gint64 bytes) { return bytes % 2; }
gint64 disk_watch_claim(struct disk_watch *watch, gint64 bytes) { g_assert_true(bytes > 0 && bytes <= RESERVE_ROOM); return CAP_ROOM; }
gint64 disk_reserve_room(struct disk_reserve *reserve, dev_t device) { return RESERVE_ROOM; }
char **box_capped_trees(const struct box_spec *spec, const char *scratch) { return g_strsplit("/", " ", 0); }
// clang-format on
#pragma GCC diagnostic pop

static struct box_link *new_link(int *other_end, enum box_sender peer)
{
	int ends[2];

	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	*other_end = ends[1];
	return box_link_new(ends[0], peer, &init_handlers, NULL);
}

/* One for all, since a link's buffer is slow to allocate under AddressSanitizer. What is sent on it is dropped. */
static struct box_link *client_link(void)
{
	static struct box_link *link;
	int other_end;

	if (!link) {
		link = new_link(&other_end, BOX_FROM_CLIENT);
		box_link_pause(link, true);
		close(other_end);
	}
	return link;
}

static void add_command(struct client *client, guint32 channel)
{
	struct command *command = client->command = g_new(struct command, 1);

	*command = (struct command){ .channel = channel, .client = client, .unacknowledged = { STDIN_SENT } };
	/* One is about to be owed credit, and the other to overrun its window. */
	command->unacknowledged[STDOUT_FILENO] = (channel == 1 ? BOX_WINDOW / 4 : BOX_WINDOW) - 8;
	g_hash_table_insert(keeper.commands, GUINT_TO_POINTER(channel), command);
}

/* The client has sent its request, and reads nothing. Returns its socket. */
static int add_connection(void)
{
	int ends[2];

	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	g_assert_no_errno(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 1 }, sizeof(int)));
	g_assert_no_errno(write(ends[1], "request", strlen("request")));
	shutdown(ends[1], SHUT_WR);
	channels_send = keeper_send;
	channels_open(ends[0], 8000);
	channels_serve();
	return ends[1];
}

/* The gateway hangs up at once, or has no room. */
static int answer(struct box_place destination)
{
	int ends[2];

	if (destination.port == 0)
		return -1;
	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	close(ends[1]);
	return ends[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct backend backend;
	static const struct box_abilities abilities = { .mounts_image = true };
	struct box_mount mount = { "/host", "/mnt/out", true };
	GPtrArray mounts = { (void *[]){ &mount }, 1 };
	struct box_spec spec = { .backend = "native", .mounts = &mounts };
	char unread; /* stands for the watchers, which are never looked into */
	struct client clients[COMMANDS] = { 0 };
	int init;

	keeper = (struct keeper){
		.sandbox = { .spec = &spec, .backend = &backend, .abilities = &abilities, .scratch = STDERR_FILENO },
		.disk = (void *)&unread,
		.reserve = (void *)&unread,
		.init = new_link(&init, BOX_FROM_INIT),
		.enforcement = json_object(),
		.commands = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)command_free),
	};
	for (int i = 0; i < COMMANDS; i++) {
		clients[i].link = client_link();
		add_command(&clients[i], i + 1);
	}
	int connection = add_connection();

	channels_answer = size % 2 ? answer : NULL;
	g_assert_cmpint(write(init, data, size), ==, size);
	shutdown(init, SHUT_WR);
	while (!keeper.end)
		g_main_context_iteration(NULL, TRUE);
	allocation_on_measured(1);
	for (int i = 0; i < COMMANDS; i++) {
		g_assert_true(clients[i].replied != g_hash_table_contains(keeper.commands, GUINT_TO_POINTER(i + 1)));
		g_assert_true(clients[i].replied || clients[i].command->unacknowledged[STDIN_FILENO] <= STDIN_SENT);
	}
	g_assert_cmpuint(channels_count(), <=, channels_answer ? CHANNELS_MOST : 1);
	channels_close_all();
	close(connection);
	g_hash_table_unref(keeper.commands);
	json_decref(keeper.enforcement);
	g_free(keeper.disk_notice);
	g_error_free(keeper.end);
	box_link_free(keeper.init);
	close(init);
	return 0;
}
