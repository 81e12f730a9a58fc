#include "box-exec/confine/view.h"

#include "box-exec/network/contract.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/spec/spec.h"
#include "common/spec/system-paths.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ID G_STRINGIFY(VIEW_ID)

static const struct {
	enum view_kind kind;
	const char *path, *value;
} fixed_entries[] = {
	{ VIEW_TEXT, "/etc/passwd",
	  VIEW_NAME ":x:" ID ":" ID "::" BOX_HOME ":/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n" },
	{ VIEW_TEXT, "/etc/group", VIEW_NAME ":x:" ID ":\nnogroup:x:65534:\n" },
	{ VIEW_TEXT, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 " VIEW_NAME "\n" },
	{ VIEW_TEXT, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
	{ VIEW_TEXT, VIEW_RESOLVER, PROXY_RESOLVER_SETTINGS }, /* with the network on, the host's is mounted on it */
	{ VIEW_SYMLINK, "/etc/mtab", "/proc/self/mounts" },
	{ VIEW_DEVICE, "/dev/null", "/dev/null" },
	{ VIEW_DEVICE, "/dev/zero", "/dev/zero" },
	{ VIEW_DEVICE, "/dev/full", "/dev/full" },
	{ VIEW_DEVICE, "/dev/random", "/dev/random" },
	{ VIEW_DEVICE, "/dev/urandom", "/dev/urandom" },
	{ VIEW_DEVICE, "/dev/tty", "/dev/tty" },
	{ VIEW_SYMLINK, "/dev/ptmx", "pts/ptmx" },
	{ VIEW_SYMLINK, "/dev/fd", "/proc/self/fd" },
	{ VIEW_SYMLINK, "/dev/stdin", "/proc/self/fd/0" },
	{ VIEW_SYMLINK, "/dev/stdout", "/proc/self/fd/1" },
	{ VIEW_SYMLINK, "/dev/stderr", "/proc/self/fd/2" },
};

static void free_entry(void *data)
{
	struct view_entry *entry = data;

	g_free(entry->path);
	g_free(entry->value);
	g_free(entry);
}

static void add_entry(GPtrArray *view, enum view_kind kind, const char *path, const char *value)
{
	struct view_entry entry = { kind, g_strdup(path), g_strdup(value) };

	g_ptr_array_add(view, g_memdup2(&entry, sizeof(entry)));
}

/* A chain of symlinks may pass through places that the sandbox lacks, so only its end is used. */
static void add_host_path(GPtrArray *view, const char *path)
{
	char end[PATH_MAX];
	const char *source = path;
	struct stat st;

	if (lstat(path, &st) < 0)
		return;
	if (S_ISLNK(st.st_mode)) {
		source = realpath(path, end);
		if (!source || stat(source, &st) < 0)
			return;
	}
	if (source != path && (box_path_beneath(source, "/usr") || box_path_beneath(source, "/nix/store")))
		add_entry(view, VIEW_SYMLINK, path, source);
	else
		add_entry(view, S_ISDIR(st.st_mode) ? VIEW_DIRECTORY : VIEW_FILE, path, source);
}

static GPtrArray *list(bool in_etc, bool programs)
{
	GPtrArray *view = g_ptr_array_new_with_free_func(free_entry);

	for (size_t i = 0; i < G_N_ELEMENTS(fixed_entries); i++)
		if (g_str_has_prefix(fixed_entries[i].path, "/etc/") == in_etc)
			add_entry(view, fixed_entries[i].kind, fixed_entries[i].path, fixed_entries[i].value);
	for (const char *const *path = box_system_paths; programs && *path; path++)
		if (g_str_has_prefix(*path, "/etc/") == in_etc)
			add_host_path(view, *path);
	return view;
}

GPtrArray *view_list(bool programs)
{
	GPtrArray *view = list(false, programs);

	add_host_path(view, "/sys/devices/system/cpu");
	return view;
}

GPtrArray *view_list_etc(bool programs)
{
	return list(true, programs);
}

/* Files in memory cannot be killed, so with both full there must be room for box-init and a command to empty them. */
char *view_root_size(gint64 memory_mb)
{
	return g_strdup_printf("%" G_GINT64_FORMAT "k", memory_mb * 1024 / 4);
}

char *view_shm_size(gint64 memory_mb)
{
	return g_strdup_printf("%" G_GINT64_FORMAT "k", memory_mb * 1024 / 2);
}

/* The image's user is not used, so nor is what describes that user. */
static char **add_image_variables(char **environment, const struct box_image *image)
{
	static const char *const kept[] = { "HOME", "USER", "LOGNAME", "PYTHONUNBUFFERED", "", NULL };
	g_auto(GStrv) variables = box_json_to_strv(json_object_get(image->settings, "Env"));

	for (char **variable = variables; variable && *variable; variable++) {
		char *value = *variable;
		const char *name = strsep(&value, "=");

		if (value && !g_strv_contains(kept, name))
			environment = g_environ_setenv(environment, name, value, TRUE);
	}
	return environment;
}

char **view_environment(const struct box_image *image, bool root)
{
	g_autofree char *path =
		g_strconcat("PATH=" BOX_SYSTEM_PATH,
			    !image && access(BOX_NIXOS_PROGRAMS, F_OK) == 0 ? ":" BOX_NIXOS_PROGRAMS "/bin" : "", NULL);
	char *environment[] = {
		path,
		("HOME=" BOX_HOME),
		root ? "USER=root" : "USER=" VIEW_NAME,
		root ? "LOGNAME=root" : "LOGNAME=" VIEW_NAME,
		"LANG=C.UTF-8",
		"PYTHONUNBUFFERED=1",
		NULL,
	};

	return image ? add_image_variables(g_strdupv(environment), image) : g_strdupv(environment);
}
