#include "box-exec/backends/provider/message.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

bool message_send(int socket, enum box_frame_type type, const json_t *value)
{
	g_autofree char *text = box_json_dump(value);
	struct box_frame frame = { .length = strlen(text), .type = type };

	return box_write_all(socket, &frame, sizeof(frame)) && box_write_all(socket, text, frame.length);
}

static bool receive_all(int socket, void *bytes, size_t length)
{
	return TEMP_FAILURE_RETRY(recv(socket, bytes, length, MSG_WAITALL)) == (ssize_t)length;
}

json_t *message_receive(int socket, enum box_frame_type *type)
{
	struct box_frame frame;

	if (!receive_all(socket, &frame, sizeof(frame)) || frame.length == 0 || frame.length > BOX_MAX_MESSAGE)
		return NULL;
	g_autofree char *text = g_malloc(frame.length);

	*type = frame.type;
	return receive_all(socket, text, frame.length) ? json_loadb(text, frame.length, 0, NULL) : NULL;
}
