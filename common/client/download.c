#include "common/client/download.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/client/job.h"

enum {
	OUTSIDE = 93,
	MISSING,
	NOT_A_FILE,
	TOOL_TIMEOUT_SEC = 120,
	COMPLAINT_BYTES = 500,
};

/* It prints the kind, and then the content. $1 is the path, and $2 is not empty for a tool. */
static const char script[] =
	"p=$(readlink -f -- \"$1\") || p=$1\n"
	"case ${2:+$p/} in ''|/tmp/*|\"${HOME:-/tmp}\"/*|" BOX_WORKSPACE "/*) ;; *) exit 93;; esac\n"
	"[ -e \"$p\" ] || exit 94\n"
	"if [ -d \"$p\" ] && [ \"$2\" ]; then printf d; cd \"$p\" && exec tar -cf - .; exit; fi\n"
	"[ -f \"$p\" ] || exit 95\n"
	"if [ -x \"$p\" ]; then printf x; else printf f; fi\n"
	"exec cat -- \"$p\"";

struct transfer {
	struct box_answer answer; /* first, for box_answer_take */
	struct box_download *download;
	gint64 length;
	GString *complaint;
};

static void on_output(void *user, int stream, const char *bytes, size_t length)
{
	struct transfer *transfer = user;
	struct box_download *download = transfer->download;

	if (stream == 2)
		g_string_append_len(transfer->complaint, bytes,
				    (gssize)MIN(length, COMPLAINT_BYTES - transfer->complaint->len));
	if (stream == 2 || length == 0 || transfer->answer.error)
		return;
	if (!download->kind) {
		download->kind = (guchar)*bytes++;
		length--;
	}
	transfer->length += (gint64)length;
	if (download->limit && transfer->length > download->limit)
		box_fail(&transfer->answer.error, BOX_TOO_LARGE, "name a part of it, or use a command",
			 "%s holds more than the %d MiB that a tool fetches from a remote sandbox", download->path,
			 (int)(download->limit >> 20));
	else if (!box_write_all(download->to, bytes, length))
		box_fail_errno(&transfer->answer.error, "cannot write the copy of %s", download->path);
}

static void on_finished(void *user, json_t *reply, const GError *error)
{
	if (!((struct transfer *)user)->answer.error)
		box_answer_take(user, reply, error);
}

static bool check_outcome(const json_t *result, const char *path, char *complaint, GError **error)
{
	gint64 status = box_json_int(result, "exit_code");

	if (box_json_bool(result, "ok"))
		return true;
	if (status == OUTSIDE)
		return box_fail(error, BOX_OUTSIDE_WORKSPACE, "give a path in the workspace, /tmp or $HOME",
				"Path escapes the workspace boundary: %s", path);
	if (status == MISSING)
		return box_fail(error, BOX_NOT_FOUND, "list its directory to see what there is", "File not found: %s",
				path);
	if (status == NOT_A_FILE)
		return box_fail(error, BOX_NOT_A_FILE, "name one file; pack a directory with tar first",
				"%s is not a regular file", path);
	g_autofree char *cause = box_printable(*complaint ? g_strchomp(complaint) : "the copy was ended early");

	return box_fail(error, BOX_FAILED, NULL, "cannot copy %s from the sandbox: %s", path, cause);
}

bool box_download(struct box_download *download, GError **error)
{
	static const struct box_job_handlers handlers = { .output = on_output, .finished = on_finished };
	const char *argv[] = { "/bin/sh", "-c", script, "sh", download->path, download->for_tool ? "tool" : "", NULL };
	json_auto_t *fields =
		json_pack("{sb si}", "only_reads", true, "timeout_sec", download->for_tool ? TOOL_TIMEOUT_SEC : 0);
	struct box_request request = { "run", fields, .tenant = download->tenant, .session = download->session,
				       .launch = &(struct box_launch){ .argv = (char **)argv } };
	g_autoptr(GString) complaint = g_string_new(NULL);
	struct transfer transfer = { .download = download, .complaint = complaint };
	struct box_job *job = box_job_start(&request, &handlers, &transfer, error);

	if (!job)
		return false;
	box_job_end_input(job);
	box_answer_wait(&transfer.answer, 0);
	box_job_free(job);
	json_auto_t *reply = transfer.answer.reply;

	if (!transfer.answer.error)
		return check_outcome(json_object_get(reply, "result"), download->path, complaint->str, error);
	g_propagate_error(error, transfer.answer.error);
	return false;
}
