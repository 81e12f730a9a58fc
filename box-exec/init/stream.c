#include "box-exec/init/stream.h"

#include "box-exec/init/buffer.h"

#include <sys/uio.h>
#include <unistd.h>

static struct buffer received;

void stream_send(enum box_frame_type type, uint32_t channel, const void *payload, size_t length)
{
	struct box_frame frame = { length, channel, type };
	struct iovec parts[] = { { &frame, sizeof(frame) }, { (void *)payload, length } };

	while (parts[0].iov_len + parts[1].iov_len > 0) {
		ssize_t sent = writev(STDOUT_FILENO, parts, 2);

		if (sent < 0)
			return; /* the next read finds the keeper gone */
		for (struct iovec *part = parts; part < parts + 2; part++) {
			size_t taken = (size_t)sent < part->iov_len ? (size_t)sent : part->iov_len;

			part->iov_base = (char *)part->iov_base + taken;
			part->iov_len -= taken;
			sent -= (ssize_t)taken;
		}
	}
}

static bool read_exactly(void *place, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t got = read(STDIN_FILENO, (char *)place + done, length - done);

		if (got <= 0)
			return false;
		done += got;
	}
	return true;
}

/* The keeper never leaves a frame half sent for long, so the rest of one is simply waited for. */
bool stream_receive(void (*handle)(const struct box_frame *frame, const char *payload))
{
	struct box_frame frame;

	if (!read_exactly(&frame, sizeof(frame)) || !box_frame_is_allowed(&frame, BOX_FROM_KEEPER))
		return false;
	buffer_reserve(&received, frame.length);
	if (!read_exactly(received.bytes, frame.length))
		return false;
	handle(&frame, received.bytes);
	/* A long script would count against the memory of the command that it has just started. */
	if (frame.length > BOX_MAX_CHUNK)
		buffer_release(&received);
	return true;
}

void stream_release_memory(void)
{
	buffer_release(&received);
}
