/* A link's frames, from each kind of sender, and the SPAWN frames among them. */
#include "common/client/link.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

static enum box_sender sender;
static bool closed;

static void check_spawn(const char *bytes, size_t length)
{
	g_autofree char *payload = g_memdup2(bytes, length);
	struct box_spawn spawn;
	const char **strings = box_spawn_parse(payload, length, &spawn);
	size_t at = sizeof(spawn), slot = 0;

	if (!strings)
		return;
	/* The two lists have the promised lengths, and cover the payload exactly. */
	for (int list = 0; list < 2; list++, slot++) {
		size_t first = slot;

		for (; strings[slot]; at += strlen(strings[slot++]) + 1)
			g_assert_true(strings[slot] == payload + at);
		g_assert_cmpuint(slot - first, ==, list == 0 ? spawn.variables + 1 : MAX(spawn.arguments, 1));
	}
	g_assert_cmpuint(at, ==, length);
	free((void *)strings);
}

static bool on_frame(void *account, const struct box_frame *frame, const char *payload)
{
	g_assert_true(!closed && box_frame_is_allowed(frame, sender));
	note(account, "frame", frame, sizeof(*frame));
	note(account, "payload", payload, frame->length);
	if (frame->type == BOX_FRAME_SPAWN)
		check_spawn(payload, frame->length);
	return true;
}

static void on_closed(void *account, bool malformed)
{
	g_assert_false(closed);
	closed = true;
	note(account, malformed ? "malformed" : "closed", "", 0);
}

static void parse(struct pieces *input, GString *account)
{
	static const struct box_link_handlers handlers = { .frame = on_frame, .closed = on_closed };
	int ends[2];

	g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	struct box_link *link = box_link_new(ends[0], sender, &handlers, account);

	for (closed = false; !closed && next_piece(input); g_main_context_iteration(NULL, FALSE))
		g_assert_cmpint(write(ends[1], input->bytes, input->length), ==, input->length);
	close(ends[1]);
	while (!closed)
		g_main_context_iteration(NULL, TRUE);
	box_link_free(link);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	sender = 1 << size % 3;
	check_any_split(parse, data, size);
	check_spawn((const char *)data, size);
	return 0;
}
