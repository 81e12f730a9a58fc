#include "box-mcp/serve/changes.h"

#include "box-mcp/serve/listeners.h"
#include "box-mcp/serve/options.h"
#include "box-mcp/serve/skills.h"
#include "box-mcp/servers/registry.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/walk.h"
#include "common/settings/layout.h"
#include "common/skills/skill.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
	SETTLE_MS = 100, /* an install is many events */
	MAX_DEPTH = 4,
	NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | IN_MASK_ADD,
};

static const struct {
	unsigned list;
	const char *filter, *method;
} kinds[] = {
	{ TOOLS_CHANGED, "toolsListChanged", "notifications/tools/list_changed" },
	{ RESOURCES_CHANGED, "resourcesListChanged", "notifications/resources/list_changed" },
	{ PROMPTS_CHANGED, "promptsListChanged", "notifications/prompts/list_changed" },
};

static int inotify = -1;
static guint settling;
static char *known_catalogue;
static json_t *known_servers;

void changes_announce(unsigned lists)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		listeners_tell_change(lists & kinds[i].list, kinds[i].method);
}

unsigned changes_list_of(const char *method)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		if (g_str_equal(method, kinds[i].method))
			return kinds[i].list;
	return 0;
}

unsigned changes_grant(const json_t *wanted, json_t *granted)
{
	unsigned lists = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		if (box_json_bool(wanted, kinds[i].filter)) {
			lists |= kinds[i].list;
			json_object_set_new(granted, kinds[i].filter, json_true());
		}
	}
	return lists;
}

/* The nearest directory above `path` that exists. */
static void watch_above(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (inotify_add_watch(inotify, parent, NAME_EVENTS) < 0 && errno == ENOENT && !g_str_equal(parent, path))
		watch_above(parent);
}

/* Down to the packages, whose own folders are of no concern to a list. */
static void watch_store(const char *path)
{
	BOX_AUTO_FD int store = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, store, ".", path);
	do {
		if (!S_ISDIR(walk.st.st_mode) || (walk.depth > 0 && *walk.name == '.'))
			continue;
		BOX_AUTO_FD int fd = openat(walk.directory, walk.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		if (fd < 0 || inotify_add_watch(inotify, walk.path, NAME_EVENTS | IN_CLOSE_WRITE) < 0)
			continue;
		g_autofree char *entry = walk.depth > 0 ? box_skill_find_entry(fd) : NULL;

		if (!entry && walk.depth < MAX_DEPTH)
			box_walk_enter_fd(&walk, g_steal_fd(&fd));
	} while (box_walk_next(&walk));
}

/* Watches first and reads then, so that no change falls between the two. Returns the lists that differ. */
static unsigned look(void)
{
	g_autofree char *store = box_skills_path(serve_tenant());
	g_autofree char *registry = registry_path(serve_flags.shared->tenant, NULL);

	watch_above(store);
	watch_store(store);
	if (registry)
		watch_above(registry);
	g_autofree char *old_catalogue = known_catalogue;
	json_auto_t *old_servers = known_servers;

	known_catalogue = skills_catalogue();
	known_servers = serve_registry(NULL);
	if (old_servers != known_servers && !json_equal(old_servers, known_servers))
		return ALL_CHANGED;
	return g_strcmp0(old_catalogue, known_catalogue) != 0 ? TOOLS_CHANGED | RESOURCES_CHANGED : 0;
}

static gboolean on_settled(G_GNUC_UNUSED gpointer user)
{
	settling = 0;
	changes_announce(look());
	return G_SOURCE_REMOVE;
}

static gboolean on_event(int fd, G_GNUC_UNUSED GIOCondition condition, G_GNUC_UNUSED gpointer user)
{
	char events[4096];

	if (read(fd, events, sizeof(events)) > 0 && !settling)
		settling = g_timeout_add(SETTLE_MS, on_settled, NULL);
	return G_SOURCE_CONTINUE;
}

void changes_watch(void)
{
	if (inotify >= 0)
		return;
	inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify < 0) {
		box_warn("new skills and servers will be listed but not announced: inotify: %s", g_strerror(errno));
		return;
	}
	g_unix_fd_add(inotify, G_IO_IN, on_event, NULL);
	look();
}
