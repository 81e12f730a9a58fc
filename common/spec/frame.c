#include "common/spec/frame.h"

#include <stdlib.h>
#include <string.h>

#define EXACTLY(type) sizeof(type), sizeof(type)

static const struct {
	unsigned senders;
	uint32_t shortest, longest;
} rules[] = {
	[BOX_FRAME_REQUEST] = { BOX_FROM_CLIENT, 1, BOX_MAX_MESSAGE },
	[BOX_FRAME_ACCEPTED] = { BOX_FROM_KEEPER, 0, 0 },
	[BOX_FRAME_REPLY] = { BOX_FROM_KEEPER, 1, BOX_MAX_MESSAGE },
	[BOX_FRAME_READY] = { BOX_FROM_INIT, 0, 0 },
	[BOX_FRAME_FAILED] = { BOX_FROM_INIT, 1, 1024 },
	[BOX_FRAME_SPAWN] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, sizeof(struct box_spawn), BOX_MAX_MESSAGE },
	[BOX_FRAME_STDIN] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, 1, BOX_MAX_CHUNK },
	[BOX_FRAME_STDOUT] = { BOX_FROM_INIT | BOX_FROM_KEEPER, 1, BOX_MAX_CHUNK },
	[BOX_FRAME_STDERR] = { BOX_FROM_INIT | BOX_FROM_KEEPER, 1, BOX_MAX_CHUNK },
	[BOX_FRAME_STDIN_END] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, 0, 0 },
	[BOX_FRAME_ACK] = { BOX_FROM_INIT | BOX_FROM_KEEPER, EXACTLY(struct box_ack) },
	[BOX_FRAME_SIGNAL] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, EXACTLY(struct box_signal) },
	[BOX_FRAME_END] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, EXACTLY(struct box_signal) },
	[BOX_FRAME_RESIZE] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, EXACTLY(struct box_window) },
	[BOX_FRAME_EXITED] = { BOX_FROM_INIT, EXACTLY(struct box_exit) },
	[BOX_FRAME_DONE] = { BOX_FROM_INIT, 0, 0 },
	[BOX_FRAME_HITS] = { BOX_FROM_INIT, EXACTLY(struct box_hits) },
	[BOX_FRAME_NOTICE] = { BOX_FROM_KEEPER, 0, BOX_MAX_CHUNK },
	[BOX_FRAME_PUBLISHED] = { BOX_FROM_KEEPER, 1, 1024 },
	[BOX_FRAME_CONNECT] = { BOX_FROM_KEEPER, EXACTLY(uint16_t) },
	[BOX_FRAME_DATA] = { BOX_FROM_INIT | BOX_FROM_KEEPER, 1, BOX_MAX_CHUNK },
	[BOX_FRAME_DATA_END] = { BOX_FROM_INIT | BOX_FROM_KEEPER, 0, 0 },
	[BOX_FRAME_CREDIT] = { BOX_FROM_INIT | BOX_FROM_KEEPER, EXACTLY(uint32_t) },
	[BOX_FRAME_RESET] = { BOX_FROM_INIT | BOX_FROM_KEEPER, 0, 0 },
	[BOX_FRAME_ASK_PROMPT] = { BOX_FROM_KEEPER, 0, 0 },
	[BOX_FRAME_PROMPT] = { BOX_FROM_INIT, 1, 1 },
	[BOX_FRAME_ASIDE] = { BOX_FROM_CLIENT | BOX_FROM_KEEPER, 1, BOX_MAX_MESSAGE },
	[BOX_FRAME_WALL] = { BOX_FROM_KEEPER, 0, BOX_MAX_CHUNK },
	[BOX_FRAME_DIAL] = { BOX_FROM_INIT, EXACTLY(struct box_place) },
	[BOX_FRAME_ALLOCATE] = { BOX_FROM_INIT | BOX_FROM_KEEPER, sizeof(struct box_allocation), BOX_MAX_CHUNK },
};

bool box_frame_is_allowed(const struct box_frame *frame, enum box_sender sender)
{
	return frame->type < sizeof(rules) / sizeof(*rules) && (rules[frame->type].senders & sender) &&
	       frame->length >= rules[frame->type].shortest && frame->length <= rules[frame->type].longest;
}

const char **box_spawn_parse(const char *payload, size_t length, struct box_spawn *spawn)
{
	if (length <= sizeof(*spawn) || payload[length - 1] != '\0')
		return NULL;
	memcpy(spawn, payload, sizeof(*spawn));
	size_t gap = (size_t)spawn->variables + 1, slots = gap + 1 + (spawn->arguments ? spawn->arguments : 1);
	const char **strings = slots <= length ? calloc(slots + 1, sizeof(*strings)) : NULL;
	size_t slot = 0, at = sizeof(*spawn);

	for (; strings && slot < slots && at < length; slot++) {
		if (slot == gap)
			continue;
		strings[slot] = payload + at;
		at += strlen(payload + at) + 1;
	}
	if (slot == slots && at == length)
		return strings;
	free(strings);
	return NULL;
}
