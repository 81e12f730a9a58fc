#include "box-langbot/sessions/process.h"

#include "box-langbot/sessions/wait-queue.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"

enum {
	PREVIEW_CHARACTERS = 4000,
	RETRY_SEC = 1,
};

static GList *processes;

struct process *process_find(const struct session *session, const char *id)
{
	for (const GList *link = processes; link; link = link->next) {
		struct process *process = link->data;

		if (process->session == session && g_strcmp0(process->id, id) == 0)
			return process;
	}
	return NULL;
}

guint processes_count(bool exited)
{
	guint count = 0;

	for (const GList *link = processes; link; link = link->next)
		count += ((struct process *)link->data)->exited == exited;
	return count;
}

guint processes_count_for(const char *tenant)
{
	guint count = 0;

	for (const GList *link = processes; link; link = link->next) {
		const struct process *process = link->data;

		count += !process->exited && g_strcmp0(process->session->tenant, tenant) == 0;
	}
	return count;
}

static void forget(struct process *process, const GError *error)
{
	processes = g_list_remove(processes, process);
	g_clear_pointer(&process->job, box_job_free);
	g_clear_pointer(&process->relay, relay_free);
	g_clear_handle_id(&process->expiry, g_source_remove);
	wait_queue_release(&process->waiting, error);
	json_decref(process->description);
	g_free(process->id);
	g_free(process);
}

static void processes_forget(const struct session *session)
{
	g_autoptr(GError) error = NULL;

	box_fail(&error, BOX_SESSION_NOT_FOUND, NULL, "the session \"%s\" has ended", session->id);
	for (GList *next, *link = processes; link; link = next) {
		next = link->next;
		if (((struct process *)link->data)->session == session)
			forget(link->data, error);
	}
}

static struct box_job *ask(struct process *process, const char *op, const struct box_launch *launch,
			   const struct box_job_handlers *handlers, GError **error)
{
	/* What a server prints before its relay has attached is part of the protocol too. */
	return session_ask(process->session, op, json_pack("{ss sb}", "process", process->id, "lossless", true), launch,
			   handlers, process, error);
}

static void on_stopped(void *user, json_t *reply G_GNUC_UNUSED, const GError *error G_GNUC_UNUSED)
{
	forget(user, NULL);
}

static void expire_in(struct process *process, gint64 seconds);

void process_stop(struct process *process)
{
	static const struct box_job_handlers handlers = { .finished = on_stopped };
	g_autoptr(GError) error = NULL;

	g_clear_handle_id(&process->expiry, g_source_remove);
	g_clear_pointer(&process->job, box_job_free);
	/* First, because output that nobody takes would keep the process from finishing. */
	g_clear_pointer(&process->relay, relay_free);
	process->job = ask(process, "kill", NULL, &handlers, &error);
	/* This server is short of descriptors or memory. The process runs on, so it must not pass for stopped. */
	if (box_error_is(error, BOX_FAILED))
		expire_in(process, RETRY_SEC);
	else if (!process->job)
		forget(process, NULL);
}

static gboolean on_expiry(void *user)
{
	struct process *process = user;

	process->expiry = 0;
	process_stop(process);
	return G_SOURCE_REMOVE;
}

/* From the main loop, so that whoever noticed the exit can go on using the record. */
static void expire_in(struct process *process, gint64 seconds)
{
	g_clear_handle_id(&process->expiry, g_source_remove);
	process->expiry = g_timeout_add((guint)seconds * 1000, on_expiry, process);
}

/* The list has the exited ones in the order of their exits, the latest first. */
static void expire_surplus(void)
{
	gint64 room = box_config_int("limits.max_completed_processes");

	for (const GList *link = processes; link; link = link->next) {
		struct process *process = link->data;

		if (process->expiry && room-- <= 0)
			expire_in(process, 0);
	}
}

static void note_exit(void *user, json_t *result)
{
	struct process *process = user;

	if (process->exited)
		return;
	g_autofree char *now = box_timestamp(g_get_real_time());

	process->exited = true;
	json_object_update_new(process->description, json_pack("{ss ss sO? sO?}", "status", "exited", "exited_at", now,
							       "exit_code", json_object_get(result, "exit_code"),
							       "limit_hit", json_object_get(result, "limit_hit")));
	processes = g_list_prepend(g_list_remove(processes, process), process);
	expire_in(process, box_config_int("limits.completed_process_retention_sec"));
	expire_surplus();
}

static void on_last_words(void *user, json_t *reply, const GError *error G_GNUC_UNUSED)
{
	struct process *process = user;
	const json_t *description = process->description;

	g_clear_pointer(&process->job, box_job_free);
	json_decref(processes_describe(process->session, reply));
	g_autofree char *log = g_strstrip(g_strdup(box_json_string(description, "stderr_preview")));
	g_autofree char *cause = g_strdup_printf("%s exited with status %d before it answered%s%s",
						 box_json_string(description, "command"),
						 (int)box_json_int(description, "exit_code"), *log ? ": " : "", log);

	relay_explain_failure(process->relay, cause);
}

static void on_ended(void *user, json_t *result)
{
	static const struct box_job_handlers handlers = { .finished = on_last_words };
	struct process *process = user;
	g_autoptr(GError) error = NULL;

	note_exit(process, result);
	if (!relay_is_failed_start(process->relay, result))
		return;
	process->job = session_ask(process->session, "show", NULL, NULL, &handlers, process, &error);
	if (!process->job)
		on_last_words(process, NULL, error);
}

static void on_started(void *user, json_t *reply G_GNUC_UNUSED, const GError *error)
{
	struct process *process = user;
	g_autoptr(GError) failure = NULL;

	g_clear_pointer(&process->job, box_job_free);
	if (!error)
		process->relay = relay_new(process->session, process->id, on_ended, process, &failure);
	if (process->relay)
		wait_queue_release(&process->waiting, NULL);
	else
		forget(process, error ? error : failure);
}

static json_t *sorted_names(char **environment)
{
	g_auto(GStrv) names = g_strdupv(environment);

	for (char **name = names; *name; name++)
		*strchrnul(*name, '=') = '\0';
	qsort(names, g_strv_length(names), sizeof(*names), box_compare_strings);
	return box_json_from_strv(names);
}

struct process *process_start(struct session *session, const char *id, const struct box_launch *launch, GError **error)
{
	static const struct box_job_handlers handlers = { .finished = on_started };
	gint64 limit = box_config_int("limits.max_managed_processes");

	if (processes_count(false) >= limit) {
		box_fail(error, BOX_CAPACITY, "stop one, or raise that setting",
			 "the limit of %d managed processes (box.limits.max_managed_processes) has been reached",
			 (int)limit);
		return NULL;
	}
	g_autofree char *now = box_timestamp(session->last_used_at = g_get_real_time());
	struct process *process = g_new(struct process, 1);

	*process = (struct process){ .session = session, .id = g_strdup(id) };
	/* clang-format off */
	process->description = json_pack("{ss ss ss ss so ss so sb ss sn sn ss}",
		"session_id", session->id,
		"process_id", id,
		"status", "running",
		"command", launch->argv[0],
		"args", box_json_from_strv(launch->argv + 1),
		"cwd", launch->workdir,
		"env_keys", sorted_names(launch->env),
		"attached", false,
		"started_at", now,
		"exited_at",
		"exit_code",
		"stderr_preview", "");
	/* clang-format on */
	processes = g_list_prepend(processes, process);
	session->ending = processes_forget;
	process->job = ask(process, "detach", launch, &handlers, error);
	if (process->job)
		return process;
	forget(process, NULL);
	return NULL;
}

/* LangBot shows this as the server's log. */
static json_t *preview(const struct process *process, const json_t *seen)
{
	const GString *noise = relay_noise(process->relay);
	const char *limit = box_json_string(seen, "limit_hit");
	g_autofree char *noise_text = g_utf8_make_valid(noise->str, (gssize)noise->len);
	g_autoptr(GString) log = g_string_new(noise_text);

	g_string_append(log, box_json_string(seen, "stderr_tail"));
	if (limit)
		g_string_append_printf(log, "\n[box: the sandbox reached its %s limit]", limit);
	glong surplus = g_utf8_strlen(log->str, -1) - PREVIEW_CHARACTERS;

	return json_string(g_utf8_offset_to_pointer(log->str, MAX(surplus, 0)));
}

json_t *processes_describe(const struct session *session, const json_t *reply)
{
	json_t *descriptions = json_object(), *seen;
	size_t i;

	json_array_foreach (json_object_get(json_object_get(reply, "session"), "processes"), i, seen) {
		struct process *process = process_find(session, box_json_string(seen, "name"));

		if (!process || !process->relay)
			continue;
		/* The relay learns of an exit only after the last output, which may be waiting for a client. */
		if (g_strcmp0(box_json_string(seen, "status"), "exited") == 0)
			note_exit(process, seen);
		json_object_set_new(process->description, "stderr_preview", preview(process, seen));
	}
	for (const GList *link = processes; link; link = link->next) {
		const struct process *process = link->data;

		if (process->session != session || !process->relay)
			continue;
		json_object_set_new(process->description, "attached", json_boolean(relay_has_client(process->relay)));
		json_object_set(descriptions, process->id, process->description);
	}
	return descriptions;
}
