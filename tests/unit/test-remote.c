/* The remote backends against a connection that breaks, and a sandbox that lies. */
#include "box-exec/backends/remote/mirror.h"
#include "box-exec/file-record.h"
#include "box-exec/lanes.h"

#include <glib/gstdio.h>
#include <sys/socket.h>

struct end {
	struct lanes lanes;
	int sockets[LANE_COUNT];
};

static int open_pair(int *other)
{
	int pair[2];

	g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), ==, 0);
	*other = pair[1];
	return pair[0];
}

static void open_end(struct end *end)
{
	int theirs[LANE_COUNT];

	for (int i = 0; i < LANE_COUNT; i++)
		theirs[i] = open_pair(&end->sockets[i]);
	g_assert_true(lanes_open(&end->lanes, theirs, 600));
}

static void join(struct end *a, struct end *b)
{
	int other;

	lanes_connect(&a->lanes, open_pair(&other));
	lanes_connect(&b->lanes, other);
}

/* Nobody reads the lane of files, and that holds up nothing else. */
static void test_breaks(void)
{
	const size_t size = 3 * (size_t)LANE_WINDOW;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree guint32 *sent = g_malloc(size);
	g_autofree char *got = g_malloc(size);
	ssize_t written = 0, arrived = 0, step;
	struct end ends[2];

	for (size_t i = 0; i < size / sizeof(*sent); i++)
		sent[i] = g_rand_int(random);
	open_end(&ends[0]);
	open_end(&ends[1]);
	for (int turn = 0; turn < 100000 && arrived < (ssize_t)size; turn++) {
		if (turn == 0 || g_rand_int_range(random, 0, 40) == 0)
			join(&ends[0], &ends[1]);
		send(ends[0].sockets[LANE_FILES], sent, 9999, MSG_DONTWAIT);
		step = send(ends[0].sockets[LANE_FRAMES], (char *)sent + written, MIN(size - written, 9999),
			    MSG_DONTWAIT);
		written += MAX(step, 0);
		lanes_serve(&ends[g_rand_int_range(random, 0, 2)].lanes);
		step = recv(ends[1].sockets[LANE_FRAMES], got + arrived, size - arrived, MSG_DONTWAIT);
		arrived += MAX(step, 0);
	}
	g_assert_cmpmem(got, arrived, sent, size);
}

static void test_bad_packets(void)
{
	const struct packet packets[] = {
		{ .lane = 7 }, { .offset = 1 }, { .length = LANE_WINDOW + 1 }, { .delivered = { 0, 1 } }
	};
	struct end end;
	int wire;

	open_end(&end);
	for (size_t i = 0; i < G_N_ELEMENTS(packets); i++) {
		lanes_connect(&end.lanes, open_pair(&wire));
		send(wire, &packets[i], sizeof(*packets), 0);
		lanes_serve(&end.lanes);
		g_assert_cmpint(end.lanes.wire, ==, -1);
	}
}

static void say(FILE *sandbox, enum file_kind kind, mode_t mode, const char *path)
{
	file_record_write(sandbox, (struct file_record){ kind, .mode = mode }, path);
}

static const struct lie {
	const char *listed, *sent;
	mode_t mode;
	const char *cause;
} lies[] = {
	{ "/workspace/../escaped", .cause = "malformed" },
	{ "/workspace//x", .cause = "malformed" },
	{ "/workspace/./x", .cause = "malformed" },
	{ "escaped", .cause = "malformed" },
	{ "/workspace/new", "/workspace/../escaped", S_IFREG, "not asked for" },
	{ "/workspace/new", "/workspace/other", S_IFREG, "not asked for" },
	{ "/workspace/new", "/workspace/new", S_IFCHR, "not asked for" },
	{ "/workspace/new", .cause = "connection has ended" },
};

/* The first round fetches `old`. The second says that it has gone, and then lies, so nothing may change. */
static void test_lie(const void *data)
{
	const struct lie *lie = data;
	g_autofree char *directory = g_dir_make_tmp("box-XXXXXX", NULL), *old = g_strconcat(directory, "/old", NULL);
	g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)box_mount_free);
	g_autoptr(GPtrArray) guards = g_ptr_array_new();
	g_autoptr(GString) notes = g_string_new(NULL);
	g_autoptr(GError) error = NULL;
	const struct remote_sandbox liar = { .name = "a liar" };
	int socket;
	FILE *sandbox = fdopen(open_pair(&socket), "w");
	struct mirror *mirror = mirror_new(&liar, socket, directory, NULL);

	g_ptr_array_add(mounts, box_mount_new(directory, "/workspace", true));
	say(sandbox, FILE_LISTING, 0, "");
	say(sandbox, FILE_ENTRY, S_IFREG | 0644, "/workspace/old");
	say(sandbox, FILE_END, 0, "");
	say(sandbox, FILE_CONTENT, S_IFREG | 0644, "/workspace/old");
	say(sandbox, FILE_END, 0, "");
	say(sandbox, FILE_LISTING, 0, "");
	say(sandbox, FILE_ENTRY, S_IFREG | 0644, lie->listed);
	say(sandbox, FILE_END, 0, "");
	if (lie->sent) {
		say(sandbox, FILE_CONTENT, lie->mode, lie->sent);
		say(sandbox, FILE_END, 0, "");
	}
	fflush(sandbox);
	shutdown(fileno(sandbox), SHUT_WR);
	g_assert_true(mirror_sync(mirror, mounts, guards, MIRROR_FETCH, notes, NULL));
	g_assert_false(mirror_sync(mirror, mounts, guards, MIRROR_FETCH, notes, &error));
	g_assert_nonnull(strstr(error->message, lie->cause));
	g_assert_cmpint(g_unlink(old), ==, 0);
	g_assert_cmpint(g_rmdir(directory), ==, 0);
	mirror_free(mirror);
	fclose(sandbox);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/remote/breaks", test_breaks);
	g_test_add_func("/remote/bad-packets", test_bad_packets);
	for (size_t i = 0; i < G_N_ELEMENTS(lies); i++) {
		g_autofree char *name = g_strdup_printf("/remote/lie/%zu", i);

		g_test_add_data_func(name, &lies[i], test_lie);
	}
	return g_test_run();
}
