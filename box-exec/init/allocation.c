#include "box-exec/init/allocation.h"

#include "box-exec/init/bpf.h"
#include "box-exec/init/stream.h"
#include "box-exec/tag.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	LONGEST_UNASKED = 64 << 10,
	/* With the flags that collapse a range and that insert a hole, which musl does not name. */
	ADDS_NO_BLOCKS = FALLOC_FL_PUNCH_HOLE | 0x08 | 0x20,
};

bool allocation_is_watched;

unsigned allocation_write_filter(struct sock_filter *filter, unsigned action)
{
	const struct sock_filter instructions[ALLOCATION_FILTER_LENGTH] = {
		LOAD(nr),
		IF(BPF_JEQ, SYS_fallocate, 0, 7),
		LOAD(args[1]),
		IF(BPF_JSET, ADDS_NO_BLOCKS, 5, 0),
		LOAD_UPPER_HALF(args[3]),
		IF(BPF_JEQ, 0, 0, 2),
		LOAD(args[3]),
		IF(BPF_JGT, LONGEST_UNASKED, 0, 1),
		RETURN(action),
	};

	if (!allocation_is_watched || action != SECCOMP_RET_USER_NOTIF)
		return 0;
	memcpy(filter, instructions, sizeof(instructions));
	return ALLOCATION_FILTER_LENGTH;
}

/* The file's blocks may all be in the range already, as far as its size allows. */
static int64_t least_added(const struct stat *st, int64_t offset, int64_t length)
{
	int64_t held = (int64_t)st->st_blocks * 512;

	return MAX(length - held, offset + length - MAX(offset, MAX(st->st_size, held)));
}

/* Returns false for a call that adds nothing, or that the kernel will refuse by itself. */
static bool ask_keeper(const struct caller *caller, int file)
{
	struct {
		struct box_allocation head;
		char path[PATH_MAX];
	} question = { .head = { .call = caller->call.id, .listener = caller->listener } };
	int64_t offset = (int64_t)caller->call.data.args[2], length = (int64_t)caller->call.data.args[3];
	struct statfs fs;
	struct stat st;
	char link[32];

	if (offset < 0 || length < 0 || length > INT64_MAX - offset || fstat(file, &st) < 0 || !S_ISREG(st.st_mode) ||
	    fstatfs(file, &fs) < 0 || (question.head.bytes = least_added(&st, offset, length)) <= 0)
		return false;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	ssize_t path_length = readlink(link, question.path, sizeof(question.path));

	question.head.tag = tag_of((pid_t)caller->call.pid);
	question.head.device = st.st_dev;
	question.head.in_overlay = fs.f_type == OVERLAYFS_SUPER_MAGIC;
	stream_send(BOX_FRAME_ALLOCATE, 0, &question, sizeof(question.head) + MAX(path_length, 0));
	return true;
}

bool allocation_serve(const struct caller *caller)
{
	if (caller->call.data.nr != SYS_fallocate)
		return false;
	int file = caller_open(caller, (int)caller->call.data.args[0], "", AT_EMPTY_PATH);

	if (file < 0 || !ask_keeper(caller, file))
		caller_continue(caller);
	if (file >= 0)
		close(file);
	return true;
}

/* If the caller has gone meanwhile, no listener knows the call's id. */
void allocation_take_answer(const char *payload)
{
	const struct box_allocation *answer = (const struct box_allocation *)payload;
	struct caller caller = { .listener = answer->listener, .call.id = answer->call };

	if (answer->refusal)
		caller_answer(&caller, -answer->refusal);
	else
		caller_continue(&caller);
}
