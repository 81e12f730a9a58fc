#include "box-exec/backends/docker/leftovers.h"

#include "box-exec/backends/docker/engine.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define OWNER_LABEL "box.v1.owner"
#define SANDBOX_LABEL "box.v1.sandbox"

static char owner[64];
static GThread *remover;

/* A path would not do: boxes in two containers may have the same one. A symlink is made whole or not at all. */
json_t *leftovers_labels(GError **error)
{
	g_autofree char *path = g_build_filename(provider.spec->private_path, "docker-owner", NULL);

	if ((symlink(provider.id, path) < 0 && errno != EEXIST) || readlink(path, owner, sizeof(owner) - 1) < 0) {
		box_fail_errno(error, "cannot use %s", path);
		return NULL;
	}
	return json_pack("{so ss}", OWNER_LABEL, box_json_text(owner), SANDBOX_LABEL, provider.id);
}

void leftovers_remove(const char *container)
{
	g_auto(EngineCall) removal = { .method = "DELETE" }, wait = { .method = "POST", .patience_sec = 10 };

	/* A conflict means that the engine is removing it already. */
	if (!engine_call(&removal, NULL, "/containers/%s?force=1&v=1", container) && removal.status == 409)
		engine_call(&wait, NULL, "/containers/%s/wait?condition=removed", container);
}

/* A keeper locks its scratch directory before its container is made, and until that has gone. */
static bool is_orphan(const json_t *thing)
{
	const json_t *labels = json_object_get(thing, "Labels");
	const char *sandbox = box_json_string(labels, SANDBOX_LABEL);

	if (!sandbox || g_strcmp0(box_json_string(labels, OWNER_LABEL), owner) != 0)
		return false;
	g_autofree char *path = g_build_filename(provider.spec->private_path, "sandboxes", sandbox, NULL);
	BOX_AUTO_FD int scratch = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return scratch < 0 ? errno == ENOENT : flock(scratch, LOCK_SH | LOCK_NB) == 0;
}

static void *remove_orphans(void *user G_GNUC_UNUSED)
{
	g_autofree char *filter = g_strdup_printf("{\"label\":[\"" OWNER_LABEL "=%s\"]}", owner);
	g_autofree char *escaped = g_uri_escape_string(filter, NULL, FALSE);
	g_auto(EngineCall) list = { .method = "GET", .patience_sec = 10 }, removal = { .method = "DELETE" };
	json_t *thing;
	size_t i;

	engine_call(&list, NULL, "/containers/json?all=1&filters=%s", escaped);
	json_array_foreach (list.answer, i, thing)
		if (is_orphan(thing) && box_json_string(thing, "Id"))
			leftovers_remove(box_json_string(thing, "Id"));
	/* An engine that is shut down may remove a container and keep its volume. */
	engine_call(&list, NULL, "/volumes?filters=%s", escaped);
	json_array_foreach (json_object_get(list.answer, "Volumes"), i, thing)
		if (is_orphan(thing) && box_json_string(thing, "Name"))
			engine_call(&removal, NULL, "/volumes/%s", box_json_string(thing, "Name"));
	return NULL;
}

void leftovers_start_removal(void)
{
	remover = g_thread_new("leftovers", remove_orphans, NULL);
}

void leftovers_finish_removal(void)
{
	g_clear_pointer(&remover, g_thread_join);
}
