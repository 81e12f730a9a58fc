#include "common/workspace/unpack.h"
#include "common/base/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "box-unpack"

struct box_unpacker {
	GPid pid; /* 0 once it has been waited for */
	FILE *records;
	struct box_unpack_head head;
	char body[BOX_UNPACK_MAX_RECORD], buffer[BOX_UNPACK_MAX_RECORD];
	struct box_archive_entry entry;
	char *names;
};

static struct box_unpacker *start_program(int archive, const char *const *argv, GError **error)
{
	/* Only what the program may need in order to load. */
	g_auto(GStrv) env = box_environment_of((const char *[]){ "LD_LIBRARY_PATH", NULL });
	g_autoptr(BoxUnpacker) unpacker = g_new0(struct box_unpacker, 1);
	int output;

	signal(SIGCHLD, SIG_DFL); /* if it were ignored, the process id could be another's by the time of the kill */
	if (!box_spawn(
		    &(struct box_spawning){ argv, env, BOX_SPAWN_FDS(archive, -1, STDERR_FILENO), .output = &output },
		    &unpacker->pid, error))
		return NULL;
	fcntl(output, F_SETPIPE_SZ, 1 << 20); /* so that it runs on while this process waits for the disk */
	unpacker->records = fdopen(output, "r");
	if (unpacker->records) {
		(void)setvbuf(unpacker->records, unpacker->buffer, _IOFBF, sizeof(unpacker->buffer));
		return g_steal_pointer(&unpacker);
	}
	box_fail_errno(error, "cannot read from " PROGRAM);
	close(output);
	return NULL;
}

struct box_unpacker *box_unpacker_start(int archive, const char *charset, GError **error)
{
	return start_program(archive, (const char *[]){ PROGRAM, charset, NULL }, error);
}

struct box_unpacker *box_unpacker_start_layer(int layer, const char *digest, GError **error)
{
	return start_program(layer, (const char *[]){ PROGRAM, "--layer", digest, NULL }, error);
}

char *box_unpacker_diff_id(const struct box_unpacker *unpacker)
{
	return g_strndup(unpacker->body, unpacker->head.length);
}

/* Returns its status. */
static int reap(struct box_unpacker *unpacker)
{
	int status = 0;

	if (unpacker->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(unpacker->pid, &status, 0));
	unpacker->pid = 0;
	return status;
}

void box_unpacker_free(struct box_unpacker *unpacker)
{
	if (unpacker->pid > 0)
		kill(unpacker->pid, SIGKILL);
	reap(unpacker);
	if (unpacker->records)
		(void)fclose(unpacker->records);
	g_free(unpacker->names);
	g_free(unpacker);
}

static bool refuse_record(GError **error)
{
	return box_fail(error, BOX_BAD_ARCHIVE, NULL, PROGRAM " gave a malformed account of the archive");
}

static bool refuse_silence(struct box_unpacker *unpacker, GError **error)
{
	int status = feof(unpacker->records) ? reap(unpacker) : 0;

	return box_fail(error, BOX_BAD_ARCHIVE, NULL, PROGRAM " ended before the archive did: %s",
			WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : "it failed");
}

static bool receive(struct box_unpacker *unpacker, GError **error)
{
	struct box_unpack_head *head = &unpacker->head;

	if (ferror(unpacker->records) || feof(unpacker->records) ||
	    fread(head, sizeof(*head), 1, unpacker->records) != 1)
		return refuse_silence(unpacker, error);
	if (head->length > sizeof(unpacker->body))
		return refuse_record(error);
	if (fread(unpacker->body, 1, head->length, unpacker->records) != head->length)
		return refuse_silence(unpacker, error);
	if (head->kind != BOX_UNPACK_FAILURE)
		return true;
	json_auto_t *failure = json_loadb(unpacker->body, head->length, 0, NULL);

	return box_error_from_json(failure, error);
}

static bool parse_entry(struct box_unpacker *unpacker, GError **error)
{
	struct box_archive_entry *entry = &unpacker->entry;
	size_t start = sizeof(entry->attributes), length = unpacker->head.length;

	if (unpacker->head.kind != BOX_UNPACK_ENTRY || length <= start || unpacker->body[length - 1] != '\0')
		return refuse_record(error);
	memcpy(&entry->attributes, unpacker->body, start);
	g_free(unpacker->names);
	entry->name = unpacker->names = g_memdup2(unpacker->body + start, length - start);
	size_t name_size = strlen(entry->name) + 1;

	entry->target = start + name_size < length ? entry->name + name_size : NULL;
	return entry->target || !(entry->attributes.flags & BOX_UNPACK_HARD_LINK) || refuse_record(error);
}

bool box_unpacker_next(struct box_unpacker *unpacker, const struct box_archive_entry **entry, GError **error)
{
	*entry = NULL;
	do {
		if (!receive(unpacker, error))
			return false;
	} while (unpacker->head.kind == BOX_UNPACK_DATA);
	if (unpacker->head.kind == BOX_UNPACK_END)
		return true;
	if (!parse_entry(unpacker, error))
		return false;
	*entry = &unpacker->entry;
	return true;
}

ssize_t box_unpacker_read(struct box_unpacker *unpacker, const void **bytes, GError **error)
{
	*bytes = unpacker->body;
	return receive(unpacker, error) && (unpacker->head.kind == BOX_UNPACK_DATA || refuse_record(error))
		       ? (ssize_t)unpacker->head.length
		       : -1;
}
