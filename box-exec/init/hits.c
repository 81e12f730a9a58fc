#include "box-exec/init/hits.h"

#include "box-exec/init/stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool hits_wanted;

/* The number after `key` in a file, or 0. */
static uint64_t read_counter(const char *path, const char *key)
{
	char text[512] = "";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return 0;
	const char *found = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, key) : NULL;

	close(fd);
	return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

/* Of each pair, the first is in cgroup v2 and the second in v1. */
struct box_hits hits_count(void)
{
	if (!hits_wanted)
		return (struct box_hits){ 0 };
	return (struct box_hits){
		.memory = read_counter("/sys/fs/cgroup/memory.events", "oom_kill ") +
			  read_counter("/sys/fs/cgroup/memory/memory.oom_control", "oom_kill "),
		.pids = read_counter("/sys/fs/cgroup/pids.events", "max ") +
			read_counter("/sys/fs/cgroup/pids/pids.events", "max "),
	};
}

void hits_report(const struct command *command)
{
	struct box_hits hits = hits_count();

	hits.memory -= command->hits_before.memory;
	hits.pids -= command->hits_before.pids;
	if (hits.memory || hits.pids)
		stream_send(BOX_FRAME_HITS, command->channel, &hits, sizeof(hits));
}
