#include "box-langbot/transport/relay-route.h"

#include "box-langbot/sessions/process.h"
#include "common/base/json.h"

/* How a client writes a session's id in the URL. Distinct ids can come out the same. */
static char *url_form(const char *id)
{
	GString *form = g_string_new(NULL);
	bool in_run = false;

	for (; *id; id++) {
		bool kept = g_ascii_isalnum(*id) || strchr("_.-", *id);

		if ((kept || !in_run) && (form->len > 0 || (kept && *id != '-')))
			g_string_append_c(form, kept ? *id : '-');
		in_run = !kept;
	}
	while (form->len > 0 && form->str[form->len - 1] == '-')
		g_string_truncate(form, form->len - 1);
	return g_string_free(form, FALSE);
}

static guint find_sessions(const char *tenant, const char *form, struct session **found)
{
	guint count = 0;

	for (const GList *link = sessions_all(); link; link = link->next) {
		struct session *session = link->data;

		if (!session_is_running(session) || g_strcmp0(session->tenant, tenant) != 0)
			continue;
		g_autofree char *own = tenant ? url_form(session->id) : g_strdup(session->id);

		if (g_str_equal(own, form)) {
			*found = session;
			count++;
		}
	}
	return count;
}

static void refuse(struct box_http *http, const char *error_class, const char *message)
{
	json_auto_t *refusal = json_pack("{s{ss ss}}", "error", "code", error_class, "message", message);
	g_autofree char *body = box_json_dump(refusal);

	box_http_respond(http, 400, (const char *[]){ "content-type", "application/json", NULL }, body);
}

void relay_route_open(struct box_http *http, const char *tenant, const char *session, const char *process)
{
	struct session *found = NULL;
	guint count = find_sessions(tenant, session, &found);
	const struct process *wanted = process_find(found, process);

	if (count == 0)
		refuse(http, "BoxSessionNotFoundError", "the session is not running");
	else if (count > 1)
		refuse(http, "BoxSessionConflictError",
		       "several sessions have this id in a URL; give this one an id of ASCII letters and digits");
	else if (!wanted)
		refuse(http, "BoxManagedProcessNotFoundError", "the session has no such managed process");
	else if (!wanted->relay || (wanted->exited && !relay_is_failed_start(wanted->relay, wanted->description)))
		refuse(http, "BoxManagedProcessConflictError", "the managed process is not running");
	else
		relay_add_client(wanted->relay, http);
}
