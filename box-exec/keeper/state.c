#include "box-exec/keeper/state.h"

enum {
	LONGEST_BACKLOG = 8 * BOX_MAX_MESSAGE
};

struct keeper keeper = { .sandbox = { .scratch = -1, .stream = -1 } };

void keeper_end(const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (!keeper.end)
		box_fail(&keeper.end, BOX_SESSION_LOST, hint, "%s", cause);
}

void keeper_send(enum box_frame_type type, guint32 channel, const void *payload, size_t length)
{
	box_link_send(keeper.init, type, channel, payload, length);
	if (box_link_backlog(keeper.init) > LONGEST_BACKLOG)
		keeper_end(NEW_SESSION_HINT, "the sandbox was ended, because box-init no longer reads");
}
