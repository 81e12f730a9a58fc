#include "box-exec/init/remote/files.h"

#include "box-exec/init/remote/change.h"
#include "box-exec/init/remote/report.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	BUFFER_SIZE = 64 << 10
};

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

/* The first pass finds out whether box has the listing already, which it returns. The second sends it. */
static bool go_through(struct batch *batch, FILE *requests, bool is_second)
{
	uint64_t known = 1, digest = 1;
	struct file_record record;
	char path[PATH_MAX];

	rewind(requests);
	if (is_second)
		file_record_write(batch->out, (struct file_record){ .kind = FILE_LISTING }, "");
	while (file_record_read(requests, &record, path) && record.kind != FILE_END) {
		if (record.kind == FILE_LIST) {
			known = record.number;
			report_tree(batch, path, is_second, &digest);
		} else if (!is_second && record.kind == FILE_GET) {
			report_content(batch, path);
		} else if (!is_second) {
			file_record_write(batch->out, record, path);
		}
	}
	if (is_second)
		file_record_write(batch->out, (struct file_record){ FILE_DIGEST, .number = digest }, "");
	return digest == known;
}

static bool serve_batch(FILE *in, FILE *out)
{
	char *kept = NULL;
	size_t length = 0;
	struct batch batch = { in, out, open_memstream(&kept, &length), "" };

	if (!batch.later)
		return false;
	bool is_whole = take_requests(&batch);

	file_record_write(batch.later, (struct file_record){ .kind = FILE_END }, "");
	is_whole &= !ferror(batch.later);
	FILE *requests = fclose(batch.later) == 0 && is_whole ? fmemopen(kept, length, "r") : NULL;

	is_whole = requests != NULL;
	if (requests) {
		if (!go_through(&batch, requests, false))
			go_through(&batch, requests, true);
		file_record_write(out, (struct file_record){ .kind = FILE_END }, batch.failure);
		fclose(requests);
	}
	free(kept);
	return is_whole && fflush(out) == 0;
}

void files_serve(int socket)
{
	static char buffers[2][BUFFER_SIZE];
	FILE *in = fdopen(socket, "r"), *out = fdopen(socket, "w");

	if (in && out && setvbuf(in, buffers[0], _IOFBF, BUFFER_SIZE) == 0 &&
	    setvbuf(out, buffers[1], _IOFBF, BUFFER_SIZE) == 0)
		while (serve_batch(in, out))
			;
	close(socket);
}
