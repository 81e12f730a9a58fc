/* box-exec-e2b: the life of one E2B sandbox, from its creation to its deletion. */
#include "box-exec/backends/e2b/init.h"
#include "box-exec/backends/e2b/lifetime.h"
#include "box-exec/backends/e2b/service.h"
#include "box-exec/backends/remote/remote.h"
#include "common/base/json.h"

#include <curl/curl.h>

#define SIZED "the virtual machine's size"

enum {
	RENEWAL_MS = LIFETIME_SEC * 1000 / 4
};

static struct {
	struct service *service;
	struct envd envd;
	GThread *renewer;
	bool has_connected;
} e2b;

static void *keep_alive(void *user G_GNUC_UNUSED)
{
	while (http_pause(RENEWAL_MS) && service_renew(e2b.service))
		;
	return NULL;
}

static int connect_to_init(const char *const *arguments, GError **error)
{
	if (e2b.has_connected && !service_renew(e2b.service)) {
		box_fail(error, BOX_SESSION_LOST, "try again", "E2B has ended the sandbox");
		return -1;
	}
	e2b.has_connected = true;
	return init_connect(&e2b.envd, arguments, error);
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
	return remote_check(error);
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

static bool start(GError **error)
{
	if (!check_request(provider.spec, error) ||
	    !service_create(e2b.service, provider.spec, provider.id, &e2b.envd, error))
		return false;
	e2b.renewer = g_thread_new("keep-alive", keep_alive, NULL);
	if (!init_start(&e2b.envd, error) ||
	    !remote_start(&(struct remote_sandbox){ "E2B", INIT_LEASE_SEC, e2b.envd.uid, e2b.envd.gid,
						    .connect = connect_to_init },
			  error))
		return false;
	describe();
	return true;
}

static void explain_loss(GError **error)
{
	service_explain_loss(e2b.service, error);
}

int main(void)
{
	static const struct provider_operations operations = { start, remote_add_mount, .prepare = remote_prepare,
							       .explain_loss = explain_loss };

	if (!provider_begin("box-exec-e2b"))
		return 2;
	if (remote_cancel_fd() < 0 || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		return 1;
	http_cancel_on(remote_cancel_fd());
	remote_serve(&operations);
	init_disconnect();
	if (e2b.renewer)
		g_thread_join(e2b.renewer);
	g_clear_pointer(&e2b.service, service_free);
	envd_clear(&e2b.envd);
	box_fetch_disconnect();
	provider_end();
	return 0;
}
