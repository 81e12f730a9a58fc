/* box-exec-e2b: the life of one E2B sandbox, from its creation to its deletion. */
#include "box-exec/backends/e2b/bridge.h"
#include "box-exec/backends/e2b/lifetime.h"
#include "box-exec/backends/e2b/tunnel.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/json.h"
#include "common/spec/protect.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SIZED "the virtual machine's size"

enum {
	RENEWAL_MS = LIFETIME_SEC * 1000 / 4,
	TICK_US = 200000,
	TICKS_BEFORE_NOTICE = 10,
	LAST_SYNC_US = 40 * G_USEC_PER_SEC, /* the keeper waits a minute for this program's exit */
};

static struct {
	struct service *service;
	struct envd envd;
	struct mirror *mirror;
	struct tunnel *tunnel;
	GThread *renewer;
	GAsyncQueue *finished; /* of threads that the first one waits for */
	GString *notes;
	int scratch, cancel;
	bool bridged, keeper_gone;
} e2b = { .scratch = -1 };

static void cancel_requests(void)
{
	eventfd_write(e2b.cancel, 1);
}

static void *keep_alive(void *user G_GNUC_UNUSED)
{
	while (http_pause(RENEWAL_MS) && service_renew(e2b.service))
		;
	return NULL;
}

static bool synchronise(bool fetch, GError **error)
{
	g_autoptr(GPtrArray) mounts = mirror_list_mounts(provider.spec);
	g_autoptr(GPtrArray) guards = box_protect_plan(provider.spec, false, error);

	return guards && mirror_sync(e2b.mirror, mounts, guards, fetch, e2b.notes, error);
}

/* The first upload is here, so that it is not part of the first command's timeout. */
static void *provision(void *error)
{
	if (tunnel_prepare(&e2b.envd, error))
		synchronise(false, error);
	g_async_queue_push(e2b.finished, &e2b);
	return NULL;
}

static bool provision_with_notices(GError **error)
{
	GThread *thread = g_thread_new("provision", provision, error);

	for (int tick = 0; !g_async_queue_timeout_pop(e2b.finished, TICK_US); tick++)
		if (provider_is_abandoned())
			cancel_requests();
		else if (tick >= TICKS_BEFORE_NOTICE)
			provider_notice("sending the workspace to E2B");
	g_thread_join(thread);
	return !*error;
}

static bool add_mount(const struct box_mount *mount, GError **error)
{
	return mirror_check_mount(mount, error); /* the next command's round does the rest */
}

static bool check_request(const struct box_spec *spec, GError **error)
{
	struct service_settings settings = {
		.api_key = box_json_string(spec->settings, "e2b.api_key"),
		.api_url = box_json_string(spec->settings, "e2b.api_url"),
		.template = spec->image ?: box_json_string(spec->settings, "e2b.template"),
	};

	e2b.service = service_new(&settings, error);
	if (!e2b.service)
		return false;
	if (spec->trial)
		return box_fail(error, BOX_NOT_TRIED, "to try it, run `BOX__BACKEND=e2b box doctor`",
				"there is an API key, but a sandbox is paid for");
	for (guint i = 0; i < spec->mounts->len; i++)
		if (!mirror_check_mount(spec->mounts->pdata[i], error))
			return false;
	e2b.scratch = open(provider.scratch_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return e2b.scratch >= 0 || box_fail_errno(error, "cannot open %s", provider.scratch_path);
}

static void describe(void)
{
	const struct service_size *size = service_size(e2b.service);
	g_autofree char *refused =
		size->refusal ? g_strdup_printf("E2B refused the size that was asked for (%s)", size->refusal) : NULL;

	provider_set_limit("memory", size->caps_memory ? SIZED : NULL);
	provider_set_limit("cpus", size->caps_cpus ? SIZED : NULL);
	provider_set_limit("pids", NULL);
	if (provider.spec->read_only_root)
		provider_unenforced("read_only_root");
	if (!size->caps_memory || !size->caps_cpus)
		provider_warn(refused
				      ?: "E2B sizes a sandbox by its template, unless that takes --memory and --cpus "
					 "and they are given",
			      "build a template of the size you want, and name it in box.e2b.template");
}

static bool prepare(GError **error)
{
	return box_protect_check_unreachable(provider.spec, error);
}

static bool start(GError **error)
{
	int init;

	if (!prepare(error) || !check_request(provider.spec, error) ||
	    !service_create(e2b.service, provider.spec, provider.id, &e2b.envd, error))
		return false;
	e2b.renewer = g_thread_new("keep-alive", keep_alive, NULL);
	e2b.mirror = mirror_new(&e2b.envd, e2b.scratch);
	if (!provision_with_notices(error))
		return false;
	e2b.tunnel = tunnel_open(&e2b.envd, e2b.service, &init, error);
	if (!e2b.tunnel)
		return false;
	bridge_start(STDIN_FILENO, init, e2b.mirror, provider.spec, e2b.notes);
	e2b.bridged = true;
	describe();
	return true;
}

static void explain_loss(GError **error)
{
	service_explain_loss(e2b.service, error);
}

static gboolean on_request(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	static const struct provider_operations operations = { start, add_mount, .prepare = prepare,
							       .explain_loss = explain_loss };

	e2b.keeper_gone = !provider_serve(&operations);
	return !e2b.keeper_gone;
}

static void *fetch_last_changes(void *user G_GNUC_UNUSED)
{
	bool wanted = bridge_may_have_changes();
	g_autoptr(GError) failure = NULL;

	bridge_stop();
	if (wanted && !synchronise(true, &failure)) {
		box_refine(&failure, BOX_SESSION_LOST, "check the workspace, and run again what is missing from it");
		provider_report_unsaved(failure);
	}
	g_async_queue_push(e2b.finished, &e2b);
	return NULL;
}

static void sync_before_exit(void)
{
	GThread *thread = g_thread_new("last-sync", fetch_last_changes, NULL);

	g_async_queue_timeout_pop(e2b.finished, LAST_SYNC_US);
	cancel_requests();
	g_thread_join(thread);
}

static void serve(void)
{
	g_unix_fd_add(PROVIDER_CONTROL, G_IO_IN, on_request, NULL);
	while (!e2b.keeper_gone) {
		g_main_context_iteration(NULL, TRUE);
		if (e2b.bridged && bridge_state() == BRIDGE_SANDBOX_GONE) {
			e2b.bridged = false;
			cancel_requests();
			shutdown(STDOUT_FILENO, SHUT_RDWR);
			bridge_stop();
		}
	}
	if (e2b.bridged)
		sync_before_exit();
}

static void clean_up(void)
{
	cancel_requests();
	g_clear_pointer(&e2b.tunnel, tunnel_free);
	if (e2b.renewer)
		g_thread_join(e2b.renewer);
	g_clear_pointer(&e2b.service, service_free);
	g_clear_pointer(&e2b.mirror, mirror_free);
	envd_clear(&e2b.envd);
	box_fetch_disconnect();
	provider_end();
}

int main(void)
{
	if (!provider_begin("box-exec-e2b"))
		return 2;
	umask(0); /* modes come from the sandbox */
	e2b.cancel = eventfd(0, EFD_CLOEXEC);
	if (e2b.cancel < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return 1;
	http_cancel_on(e2b.cancel);
	e2b.finished = g_async_queue_new();
	e2b.notes = g_string_new(NULL);
	serve();
	clean_up();
	return 0;
}
