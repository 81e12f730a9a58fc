#include "box-exec/backends/select.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/frame.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	READY_PATIENCE_MS = 60000
};

/* There is one for each row of box_backends. */
static const struct backend *find_backend(const struct box_abilities *abilities)
{
	static const struct backend *const backends[] = { &native_backend, &docker_backend,     &nsjail_backend,
							  &e2b_backend,    &kubernetes_backend, &host_backend };

	for (size_t i = 0; i < G_N_ELEMENTS(backends); i++)
		if (g_str_equal(backends[i]->name, abilities->name))
			return backends[i];
	g_error("the backend %s is not built in", abilities->name);
}

bool backend_check_name(const char *name, GError **error)
{
	if (box_backend_is_choice(name) || box_backend_find(name))
		return true;
	g_autoptr(GString) hint = g_string_new("set --backend or box.backend to one of: local");

	for (const struct box_abilities *backend = box_backends; backend->name; backend++)
		g_string_append_printf(hint, ", %s", backend->name);
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, hint->str, "there is no backend named \"%s\"", name);
}

bool backend_has_proxy(const char *name)
{
	const struct backend *backend = find_backend(box_backend_find(name));

	return backend->listen_for_proxy || backend->shares_network;
}

/* No command has run yet, so box-init can still be trusted to finish a frame. */
bool sandbox_await_ready(const struct sandbox *sandbox, GError **error)
{
	int stream = sandbox->stream;
	struct pollfd readable = { stream, POLLIN, 0 };
	struct box_frame frame;

	if (TEMP_FAILURE_RETRY(poll(&readable, 1, READY_PATIENCE_MS)) <= 0 ||
	    recv(stream, &frame, sizeof(frame), MSG_WAITALL) != sizeof(frame))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "run `box doctor`", "box-init did not start");
	if (frame.type == BOX_FRAME_READY && frame.length == 0)
		return true;
	if (frame.type != BOX_FRAME_FAILED || !box_frame_is_allowed(&frame, BOX_FROM_INIT))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "install box again", "box-init sent a malformed frame");
	g_autofree char *cause = g_malloc0(frame.length + 1);

	recv(stream, cause, frame.length, MSG_WAITALL);
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, "box needs Linux 5.15 or later, with seccomp",
			"box-init failed: %s", cause);
}

void sandbox_end_processes(struct sandbox *sandbox)
{
	box_close_fd(&sandbox->stream);
	if (sandbox->backend)
		sandbox->backend->stop(sandbox);
	sandbox->backend = NULL;
	sandbox->pid = 0;
	sandbox->state = NULL;
}

void sandbox_stop(struct sandbox *sandbox)
{
	sandbox_end_processes(sandbox);
	g_clear_pointer(&sandbox->limits, limits_free);
	g_clear_pointer(&sandbox->image, box_image_release);
}

static void empty_scratch(const struct sandbox *sandbox)
{
	g_autoptr(GPtrArray) litter = box_list_directory(sandbox->scratch);

	for (guint i = 0; litter && i < litter->len; i++)
		box_remove_tree(sandbox->scratch, litter->pdata[i]);
}

/* A read-only image can do without overlayfs, so for that its failure is only a setback. */
static void judge_overlay_failure(struct sandbox *sandbox, GError **error)
{
	if (sandbox->spec->read_only_root) {
		sandbox->setback = g_steal_pointer(error);
		return;
	}
	g_prefix_error(error, "an image's root cannot be writable, because ");
	box_refine(error, BOX_BACKEND_UNAVAILABLE, box_error_hint(*error));
}

static bool start_backend(struct sandbox *sandbox, const struct backend *backend, GError **error)
{
	sandbox->backend = backend;
	g_clear_error(&sandbox->setback);
	if (backend->start(sandbox, error))
		return true;
	if (sandbox->image && box_error_is(*error, BOX_BAD_IMAGE))
		judge_overlay_failure(sandbox, error);
	if (!sandbox->setback)
		return false;
	g_clear_error(error);
	sandbox_stop(sandbox);
	empty_scratch(sandbox);
	sandbox->backend = backend;
	return backend->start(sandbox, error);
}

/* What isolates nothing reports a network that nobody chose as unenforced, as it does one that is off. */
static bool check_network(const struct box_spec *spec, const struct box_abilities *backend, GError **error)
{
	bool is_public = spec->network_mode == BOX_NETWORK_PUBLIC;

	if (backend->networks & 1 << spec->network_mode || (is_public && spec->network_implied && !backend->isolates))
		return true;
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use another backend", "the %s backend cannot enforce %s",
			backend->name, is_public ? "--network public" : "--allow-host (box.allow_hosts)");
}

static bool try_backend(struct sandbox *sandbox, const struct box_abilities *backend, GError **error)
{
	if (!check_network(sandbox->spec, backend, error))
		return false;
	if (sandbox->spec->secrets && !backend_has_proxy(backend->name))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use another backend",
				"the %s backend has no gateway, so it cannot keep a secret (--secret, box.secrets)",
				backend->name);
	if (sandbox->spec->writable_root && !backend->mounts_image)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use the native or the nsjail backend",
				"the %s backend cannot make a command root inside only (--writable-root)",
				backend->name);
	sandbox->abilities = backend;
	if (!start_backend(sandbox, find_backend(backend), error) || !sandbox_await_ready(sandbox, error)) {
		sandbox_stop(sandbox);
		return false;
	}
	if (!sandbox->backend->helper)
		sandbox->init = sandbox->pid;
	g_free(sandbox->spec->backend);
	sandbox->spec->backend = g_strdup(backend->name);
	return true;
}

static void pass_over(struct sandbox *sandbox, const struct box_abilities *backend, const GError *failure)
{
	empty_scratch(sandbox);
	if (!sandbox->passed_over)
		sandbox->passed_over = json_array();
	json_array_append_new(sandbox->passed_over, json_pack("{ss so so}", "backend", backend->name, "error",
							      box_json_text(failure->message), "hint",
							      box_json_text(box_error_hint(failure))));
}

static bool try_local_backends(struct sandbox *sandbox, GError **error)
{
	const struct box_spec *spec = sandbox->spec;
	const struct box_abilities *backend;
	g_autoptr(GString) causes = g_string_new(NULL);
	g_autofree char *first_hint = NULL;
	bool engine_first = box_backend_prefers_engine(spec->private_path, spec->image);

	for (int turn = 0; (backend = box_backend_candidate(spec->backend, engine_first, turn)); turn++) {
		g_autoptr(GError) failure = NULL;

		if (try_backend(sandbox, backend, &failure))
			return true;
		/* A fault in the request is no reason to try a weaker backend. */
		if (!box_error_is(failure, BOX_BACKEND_UNAVAILABLE)) {
			g_propagate_error(error, g_steal_pointer(&failure));
			return false;
		}
		pass_over(sandbox, backend, failure);
		g_string_append_printf(causes, "%s%s: %s", causes->len ? "; " : "", backend->name, failure->message);
		if (!first_hint)
			first_hint = g_strdup(box_error_hint(failure));
	}
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, first_hint, "no backend works here (%s)", causes->str);
}

bool sandbox_start(struct sandbox *sandbox, GError **error)
{
	if (!backend_check_name(sandbox->spec->backend, error))
		return false;
	if (sandbox->spec->writable_root && !sandbox->spec->image)
		return box_fail(error, BOX_USAGE, "add --image, such as --image debian:stable-slim",
				"--writable-root (box.writable_root) needs an image: this machine's own files are "
				"never writable");
	sandbox->spec->read_only_root &= !sandbox->spec->writable_root;
	const struct box_abilities *named = box_backend_find(sandbox->spec->backend);

	return named ? try_backend(sandbox, named, error) : try_local_backends(sandbox, error);
}
