#include "box-exec/cli/call-hints.h"

#include "box-exec/cli/advice.h"
#include "common/base/json.h"
#include "common/toolchains/not-found.h"
#include "common/tools/filter.h"

static void hint_at_timeout(GString *hint, struct timeout timeout)
{
	g_autoptr(GError) withheld = NULL;

	g_string_append_printf(hint, "The command was killed after %.15g s. ", timeout.seconds);
	if (timeout.seconds < timeout.most)
		g_string_append_printf(hint, "Raise timeout_sec (at most %.15g), or ", timeout.most);
	else
		g_string_append(hint, "That is the most allowed: ");
	if (timeout.binding)
		g_string_append(hint, "split the work into shorter commands. ");
	else if (box_tool_check_allowed("process", &withheld))
		g_string_append(
			hint,
			"run it with \"background\": true and no timeout_sec, and read it with the process tool. ");
	else
		g_string_append(hint, "run it as `COMMAND >log 2>&1 &`, and read the log later. ");
}

static void hint_at_limit(GString *hint, const struct box_spec *spec, const char *limit)
{
	g_autofree char *advice = advice_on_limit(spec, limit);

	if (g_str_equal(limit, "memory"))
		g_string_append_printf(
			hint, "The sandbox ran out of its %" G_GINT64_FORMAT " MiB of memory: work on less at a time. ",
			spec->memory_mb);
	else if (g_str_equal(limit, "pids"))
		g_string_append_printf(hint,
				       "The sandbox reached its limit of %" G_GINT64_FORMAT
				       " processes and threads: start fewer, or end background jobs. ",
				       spec->pids);
	else if (g_str_equal(limit, "disk"))
		g_string_append_printf(hint,
				       "The workspace, /tmp and $HOME are over their limit of %" G_GINT64_FORMAT
				       " MiB or %" G_GINT64_FORMAT
				       " files: delete some in a command of its own, and then write again. ",
				       spec->disk_mb, spec->disk_entries);
	else
		g_string_append_printf(hint, "The sandbox reached its %s limit. ", limit);
	g_string_append_printf(hint, "The operator can raise it with %s. ", advice);
}

static void hint_at_skill(GString *hint, const struct box_spec *spec, const struct box_launch *launch)
{
	g_autofree char *text = g_strjoin(" ", launch->script, launch->workdir, NULL);
	g_autoptr(GPtrArray) skills = box_spec_skill_mounts(spec);

	for (guint i = 0; i < skills->len; i++) {
		const struct box_mount *mount = skills->pdata[i];

		if (box_find_skill_mention(text, box_spec_skill_path(spec, mount->target)) >= 0)
			return;
	}
	if (strstr(text, BOX_SKILLS_DIRECTORY "/"))
		g_string_append(hint, "Commands see a skill only once it has been activated: call activate first. ");
}

/* Adds what holds for a command in the background too. */
static void finish_hint(GString *hint, json_t *result, const json_t *outcome, const struct box_spec *spec)
{
	const char *limit = box_json_string(result, "limit_hit"), *refusal = box_json_string(outcome, "refusal");
	const char *disk_notice = box_json_string(outcome, "disk_notice");
	const char *network_notice = box_json_string(outcome, "network_notice");

	if (disk_notice)
		g_string_append_printf(hint, "%c%s. ", g_ascii_toupper(*disk_notice), disk_notice + 1);
	if (limit && !(disk_notice && g_str_equal(limit, "disk")))
		hint_at_limit(hint, spec, limit);
	if (box_json_string(outcome, "protection_notice"))
		g_string_append_printf(hint, "%s. ", box_json_string(outcome, "protection_notice"));
	if (network_notice)
		g_string_append_printf(hint, "%c%s. ", g_ascii_toupper(*network_notice), network_notice + 1);
	if (refusal)
		g_string_append_printf(hint, "Trying again will not help: %s. ", refusal);
	if (hint->len)
		json_object_set_new(result, "hint", box_json_text(g_strchomp(hint->str)));
}

void call_add_hint(json_t *result, const json_t *reply, const struct box_spec *spec, const struct box_launch *launch,
		   struct timeout timeout)
{
	const json_t *outcome = json_object_get(reply, "result");
	g_autofree char *hidden = box_explain_not_found(reply, launch);
	g_autoptr(GString) hint = g_string_new(NULL);

	if (g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		hint_at_timeout(hint, timeout);
	else if (timeout.lowered)
		g_string_append_printf(hint, "timeout_sec was lowered to %.15g, the most allowed. ", timeout.most);
	if (!box_json_bool(result, "ok"))
		hint_at_skill(hint, spec, launch);
	if (hidden)
		g_string_append_printf(hint, "%s. Only the user can change that. ", hidden);
	finish_hint(hint, result, outcome, spec);
}

void call_add_process_hint(json_t *result, const json_t *outcome, const struct box_spec *spec)
{
	g_autoptr(GString) hint = g_string_new(NULL);

	if (box_json_int(result, "dropped_bytes"))
		g_string_append(hint, "The oldest output was dropped before it was read: read more often, or send the "
				      "output to a file. ");
	finish_hint(hint, result, outcome, spec);
}
