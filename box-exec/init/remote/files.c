#include "box-exec/init/remote/files.h"

#include "box-exec/init/remote/change.h"
#include "box-exec/init/remote/report.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	BUFFER_SIZE = 64 << 10,
	/* Changes are looked for this often, and in at most a twentieth of the time. */
	SHORTEST_REST_MS = 1000,
	REST_PER_WORK = 20,
};

/* Records that wait for the end of their batch, and what their FILE_LISTs came to. */
struct requests {
	char *bytes;
	size_t length;
	uint64_t digest;
	bool has_list;
};

/* The last ones that had a list, until box has been told that it is out of date. */
static struct requests watched;

static bool take_requests(struct batch *batch)
{
	struct file_record record;
	char path[PATH_MAX];

	while (file_record_read(batch->in, &record, path)) {
		if (record.kind == FILE_END)
			return true;
		if (record.kind == FILE_CLEAR)
			change_clear(batch, path);
		else if (record.kind == FILE_TARGET)
			change_target(batch, &record, path);
		else if (record.kind == FILE_REMOVE)
			change_remove(batch, &record, path);
		else if (record.kind == FILE_PUT)
			change_put(batch, &record, path);
		else
			file_record_write(batch->later, record, path);
		rights_return();
	}
	return false;
}

enum pass {
	ANSWER, /* everything but the listing, which box may have already */
	LIST,
	COMPARE, /* sends nothing */
};

/* Returns whether the listing has the digest that its request names. */
static bool go_through(struct batch *batch, struct requests *requests, enum pass pass)
{
	FILE *stream = fmemopen(requests->bytes, requests->length, "r");
	uint64_t known = requests->digest = 1;
	struct file_record record;
	char path[PATH_MAX];

	if (!stream)
		return !batch_fail(batch, "find memory for", "a request");
	while (file_record_read(stream, &record, path) && record.kind != FILE_END) {
		if (record.kind == FILE_LIST) {
			known = record.number;
			requests->has_list = true;
			report_tree(batch, path, pass == LIST, &requests->digest);
		} else if (pass == ANSWER && record.kind == FILE_GET) {
			report_content(batch, path);
		} else if (pass == ANSWER) {
			file_record_write(batch->out, record, path);
		}
	}
	fclose(stream);
	return requests->digest == known;
}

static void watch(struct requests requests)
{
	free(watched.bytes);
	watched = requests;
}

static bool serve_batch(FILE *in, FILE *out)
{
	struct requests requests = { 0 };
	struct batch batch = { in, out, open_memstream(&requests.bytes, &requests.length), "", NULL };

	if (!batch.later)
		return false;
	bool is_whole = take_requests(&batch);

	change_finish(&batch);
	file_record_write(batch.later, (struct file_record){ .kind = FILE_END }, "");
	is_whole &= !ferror(batch.later);
	is_whole &= fclose(batch.later) == 0;
	if (is_whole && !go_through(&batch, &requests, ANSWER)) {
		file_record_write(out, (struct file_record){ .kind = FILE_LISTING }, "");
		go_through(&batch, &requests, LIST);
		file_record_write(out, (struct file_record){ FILE_DIGEST, .number = requests.digest }, "");
	}
	if (is_whole)
		file_record_write(out, (struct file_record){ .kind = FILE_END }, batch.failure);
	if (requests.has_list)
		watch(requests);
	else
		free(requests.bytes);
	return is_whole && fflush(out) == 0;
}

static bool has_children(void)
{
	return waitid(P_ALL, 0, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* So box need not ask. inotify would not do: a user has 128 instances, for all the sandboxes of a machine. */
static void watch_until_asked(int socket, FILE *out, bool beside_commands)
{
	int rest_ms = SHORTEST_REST_MS;

	while (watched.has_list && poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, rest_ms) == 0) {
		uint64_t listed = watched.digest;
		clock_t began = clock();

		if (beside_commands && !has_children())
			continue;
		go_through(&(struct batch){ 0 }, &watched, COMPARE);
		rest_ms = MAX(SHORTEST_REST_MS, (int)((clock() - began) / (CLOCKS_PER_SEC / 1000) * REST_PER_WORK));
		if (watched.digest != listed) {
			file_record_write(out, (struct file_record){ .kind = FILE_NEWS }, "");
			fflush(out);
			watch((struct requests){ 0 });
		}
	}
}

void files_serve(int socket, bool beside_commands)
{
	static char buffers[2][BUFFER_SIZE];
	FILE *in = fdopen(socket, "r"), *out = fdopen(socket, "w");

	if (in && out && setvbuf(in, buffers[0], _IOFBF, BUFFER_SIZE) == 0 &&
	    setvbuf(out, buffers[1], _IOFBF, BUFFER_SIZE) == 0)
		while (serve_batch(in, out))
			watch_until_asked(socket, out, beside_commands);
	close(socket);
}
