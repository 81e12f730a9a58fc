#include "box-exec/keeper/state.h"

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
