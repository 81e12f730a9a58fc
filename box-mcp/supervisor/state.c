#include "box-mcp/supervisor/state.h"

#include "box-mcp/supervisor/log.h"
#include "common/audit/audit.h"
#include "common/client/session-record.h"

struct supervisor supervisor;

guint milliseconds(double seconds)
{
	return (guint)MIN(seconds * 1000, G_MAXUINT);
}

/* A shared session has the rights of whoever started it, which its record holds. */
json_t *supervisor_rights(void)
{
	json_auto_t *record = NULL;

	if (!supervisor.session)
		return supervisor.spec ? box_audit_rights(supervisor.spec) : NULL;
	box_record_load(supervisor.spec, &record, NULL);
	g_autoptr(BoxSpec) shared = record ? box_spec_from_json(record) : NULL;

	return shared ? box_audit_rights(shared) : NULL;
}

GError *supervisor_error(enum box_error code, const char *hint, const char *format, ...)
{
	g_autoptr(GString) message = g_string_new(NULL);
	g_autofree char *see_log = g_strdup_printf("`box mcp logs %s` shows its log", supervisor.name);
	GError *error = NULL;
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(message, format, arguments);
	va_end(arguments);
	log_note("the server %s", message->str);
	log_append_tail(message);
	box_fail(&error, code, hint ? hint : see_log, "the MCP server \"%s\" %s", supervisor.name, message->str);
	return error;
}
