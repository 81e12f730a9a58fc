#include "box-exec/backends/nsjail/config.h"

#include "box-exec/confine/view.h"

#include <sys/resource.h>

/* Only fields of long standing, since nsjail refuses one that it does not know. */
static const char fixed_settings[] =
	"mode: ONCE\n"
	"log_level: WARNING\n"
	"hostname: \"" VIEW_NAME "\"\n"
	"stderr_to_null: true\n"
	/* By default a jail is killed after 600 s. */
	"time_limit: 0\n"
	/* By default: 600 s of CPU, files of 1 MiB, 32 descriptors, and too little address space for Node. */
	"disable_rl: true\n"
	"mount { dst: \"/proc\" fstype: \"proc\" rw: true nosuid: true nodev: true noexec: true }\n"
	"mount { dst: \"/dev/pts\" fstype: \"devpts\" options: \"" VIEW_PTS_OPTIONS
	"\" rw: true nosuid: true noexec: true }\n";

/* Every value that is not a constant or a number goes through here. GLib's escapes are among protobuf's. */
static void add_text(GString *config, const char *field, const char *value)
{
	g_autofree char *escaped = g_strescape(value, NULL);

	g_string_append_printf(config, "%s: \"%s\" ", field, escaped);
}

static void add_tmpfs(GString *config, const char *path, const char *mode, const char *size)
{
	g_autofree char *options = g_strconcat("mode=", mode, ",size=", size, NULL);

	g_string_append(config, "mount { ");
	add_text(config, "dst", path);
	add_text(config, "options", options);
	g_string_append(config, "fstype: \"tmpfs\" rw: true nosuid: true nodev: true }\n");
}

static void add_entry(GString *config, enum view_kind kind, const char *path, const char *source)
{
	static const char *const flags[] = {
		[VIEW_DIRECTORY] = "is_bind: true is_dir: true nosuid: true nodev: true",
		[VIEW_FILE] = "is_bind: true is_dir: false nosuid: true nodev: true",
		[VIEW_DEVICE] = "is_bind: true is_dir: false nosuid: true",
		[VIEW_SYMLINK] = "is_symlink: true",
	};

	g_string_append(config, "mount { ");
	add_text(config, "dst", path);
	add_text(config, "src", source);
	g_string_append_printf(config, "%s }\n", flags[kind]);
}

static void add_view(GString *config, const struct sandbox *sandbox)
{
	g_autoptr(GPtrArray) view = view_list(!sandbox->image);
	g_autofree char *shm_size = view_shm_size(sandbox->spec->memory_mb);

	add_tmpfs(config, "/dev/shm", "1777", shm_size);
	for (guint i = 0; i < view->len; i++) {
		const struct view_entry *entry = view->pdata[i];

		add_entry(config, entry->kind, entry->path, entry->value);
	}
}

static void add_process(GString *config, const struct identity *identity, const struct box_image *image)
{
	g_auto(GStrv) environment = view_environment(image, identity->root_inside);

	/* By default root stays root, and the jail gets the lowest priority. */
	g_string_append_printf(config, "uidmap { inside_id: \"%u\" outside_id: \"%u\" }\n", identity_inside(identity),
			       identity->uid);
	g_string_append_printf(config, "gidmap { inside_id: \"%u\" outside_id: \"%u\" }\n", identity_inside(identity),
			       identity->gid);
	if (identity->root_inside)
		g_string_append(config, "cap: \"CAP_DAC_OVERRIDE\"\n");
	g_string_append_printf(config, "nice_level: %d\n", getpriority(PRIO_PROCESS, 0));
	for (char **variable = environment; *variable; variable++) {
		add_text(config, "envar", *variable);
		g_string_append_c(config, '\n');
	}
}

/*
 * A command can reach box-init's file as /proc/self/exe, so it must run from a read-only mount. Root brings its own,
 * because the jail's user may have no way to the file.
 */
static void add_init(GString *config, const struct identity *identity, const struct rootfs *rootfs)
{
	bool by_descriptor = rootfs_init_tree(rootfs) >= 0;

	if (!by_descriptor)
		add_entry(config, VIEW_FILE, NSJAIL_INIT_PATH, rootfs_init_path(rootfs));
	g_string_append(config, "exec_bin { ");
	add_text(config, "path", by_descriptor ? NSJAIL_FD_PATH(NSJAIL_INIT_FD) : NSJAIL_INIT_PATH);
	if (identity->root_inside)
		add_text(config, "arg", "--root");
	g_string_append_printf(config, "arg0: \"box-init\" exec_fd: %s }\n", by_descriptor ? "true" : "false");
}

GString *nsjail_config(const struct sandbox *sandbox, const struct identity *identity, const struct rootfs *rootfs)
{
	const struct box_spec *spec = sandbox->spec;
	GString *config = g_string_new(NULL);
	g_autofree char *root_size = view_root_size(spec->memory_mb);

	/* Mounts are made in order. nsjail's own root has a fixed size, and allows setuid files and devices. */
	add_tmpfs(config, "/", "0755", root_size);
	g_string_append(config, fixed_settings);
	g_string_append_printf(config, "clone_newnet: %s\n", spec->network_mode == BOX_NETWORK_ON ? "false" : "true");
	add_view(config, sandbox);
	add_process(config, identity, sandbox->image);
	add_init(config, identity, rootfs);
	return config;
}
