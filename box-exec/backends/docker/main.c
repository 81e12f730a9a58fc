/* box-exec-docker: the docker backend's helper. It keeps one container, whose entry point is box-init. */
#include "box-exec/backends/docker/binds.h"
#include "box-exec/backends/docker/container.h"
#include "box-exec/backends/docker/guards.h"
#include "box-exec/backends/docker/init.h"
#include "box-exec/backends/docker/leftovers.h"
#include "box-exec/backends/docker/mounts.h"
#include "box-exec/backends/docker/relay.h"
#include "box-exec/backends/provider/serve.h"

#include <sys/stat.h>

/* Chosen here, so that the container can be removed even if the answer to its creation is lost. */
static char *container;

static bool start(GError **error)
{
	g_auto(EngineCall) call = { .method = "POST" };

	if (!engine_find(error))
		return false;
	container = g_strconcat("box-", provider.id, NULL);
	if (!container_create(container, error))
		return false;
	g_autoptr(CURL) attached = engine_attach(container, error);

	if (!attached || !engine_call(&call, error, "/containers/%s/start", container))
		return false;
	g_autoptr(GBytes) report = relay_open(g_steal_pointer(&attached), binds_report_length(), error);

	if (!report || !binds_verify(g_bytes_get_data(report, NULL), container, error))
		return false;
	binds_forget();
	relay_start();
	if (provider.spec->disk_mb || provider.spec->disk_reserve_mb)
		provider.init = init_find(container);
	leftovers_start_removal();
	return true;
}

static bool listen_for_proxy(const json_t *places, GError **error)
{
	return container_start_listener(container, places, error);
}

static bool prepare(GError **error)
{
	if (guards_check(provider.spec, error) && mounts_refresh(error))
		return true;
	if (box_error_is(*error, BOX_SESSION_LOST))
		relay_stop();
	return false;
}

static void explain_loss(GError **error)
{
	g_auto(EngineCall) ping = { .method = "GET", .patience_sec = 2 };

	if (engine_call(&ping, NULL, "/_ping"))
		box_fail(error, BOX_SESSION_LOST, "the next command starts a new one",
			 "its container was stopped, or box-init was killed");
	else
		box_fail(error, BOX_SESSION_LOST, "once it is back, the next command starts a new sandbox",
			 "the container engine at %s has gone away", engine_address());
}

int main(void)
{
	static const struct provider_operations operations = {
		.start = start,
		.listen = listen_for_proxy,
		.add_mount = mounts_add,
		.prepare = prepare,
		.explain_loss = explain_loss,
	};

	if (!provider_begin("box-exec-docker"))
		return 2;
	umask(022);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	while (provider_serve(&operations))
		;
	relay_stop();
	if (container)
		container_remove(container);
	leftovers_finish_removal();
	relay_free();
	binds_forget();
	engine_forget();
	provider_end();
	g_free(container);
	curl_global_cleanup();
	return 0;
}
