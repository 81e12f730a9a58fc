/* The packets of a remote box-init. */
#include "box-exec/lanes.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>
#include <unistd.h>

static void parse(struct pieces *input, GString *account)
{
	int pairs[LANES_FDS][2];
	struct lanes lanes;

	for (int i = 0; i < LANES_FDS; i++)
		g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pairs[i]), ==, 0);
	g_assert_true(lanes_open(&lanes, (int[]){ pairs[0][0], pairs[1][0] }, 6000));
	lanes_connect(&lanes, pairs[LANE_COUNT][0]);
	while (next_piece(input) && send(pairs[LANE_COUNT][1], input->bytes, input->length, MSG_NOSIGNAL) >= 0)
		while (lanes.wire >= 0 && poll(&(struct pollfd){ lanes.wire, POLLIN, 0 }, 1, 0) > 0)
			lanes_serve(&lanes);
	note(account, lanes.wire < 0 ? "refused" : "sound", "", 0);
	for (int i = 0; i < LANE_COUNT; i++) {
		char delivered[8192];
		ssize_t got = read(pairs[i][1], delivered, sizeof(delivered));

		note(account, "lane", delivered, MAX(got, 0));
	}
	lanes_close(&lanes);
	for (int i = 0; i < LANES_FDS; i++)
		close(pairs[i][1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse, data, size);
	return 0;
}
