#include "box-exec/backends/docker/init.h"

#include "box-exec/backends/docker/engine.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/program.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
	MODE = 0555,
	LONGEST_FILE = 64 << 20,
	TAR_OVERHEAD = 16 << 10,
};

static GString *read_program(GError **error)
{
	g_autofree char *path = box_program_path("box-init");
	GString *program = path ? box_read_at(AT_FDCWD, path, LONGEST_FILE) : NULL;

	if (!program)
		box_fail(error, BOX_BACKEND_UNAVAILABLE, "install box again", "the program box-init is missing");
	return program;
}

bool init_can_be_mounted(void)
{
	struct statvfs fs;

	return statvfs(provider.scratch_path, &fs) == 0 && !(fs.f_flag & ST_NOEXEC);
}

bool init_copy_to(int directory, GError **error)
{
	g_autoptr(GString) program = read_program(error);

	if (!program)
		return false;
	BOX_AUTO_FD int copy = openat(directory, "box-init", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MODE);

	return (copy >= 0 && box_write_all(copy, program->str, program->len)) ||
	       box_fail_errno(error, "cannot copy box-init to %s", provider.scratch_path);
}

static GBytes *pack(const GString *program)
{
	size_t room = program->len + TAR_OVERHEAD, used = 0;
	char *tar = g_malloc(room);
	struct archive *archive = archive_write_new();
	struct archive_entry *entry = archive_entry_new();

	archive_entry_set_pathname(entry, "box-init");
	archive_entry_set_mode(entry, S_IFREG | MODE);
	archive_entry_set_size(entry, (la_int64_t)program->len);
	archive_write_set_format_ustar(archive);
	archive_write_open_memory(archive, tar, room, &used);
	archive_write_header(archive, entry);
	archive_write_data(archive, program->str, program->len);
	archive_write_free(archive);
	archive_entry_free(entry);
	return g_bytes_new_take(tar, used);
}

bool init_upload(const char *container, GError **error)
{
	g_autoptr(GString) program = read_program(error);
	g_autoptr(GBytes) tar = program ? pack(program) : NULL;
	g_auto(EngineCall) call = { .method = "PUT", .tar = tar };

	return tar && engine_call(&call, error, "/containers/%s/archive?path=" INIT_DIRECTORY, container);
}

/* The engine may count pids in another namespace, or on another machine. Only this sandbox has that mount. */
pid_t init_find(const char *container)
{
	g_auto(EngineCall) call = { .method = "GET", .patience_sec = 10 };

	engine_call(&call, NULL, "/containers/%s/json", container);
	pid_t pid = (pid_t)box_json_int(json_object_get(call.answer, "State"), "Pid");
	g_autofree char *path = g_strdup_printf("/proc/%d/mountinfo", pid);
	g_autofree char *mount = g_strdup_printf("/%s/" INIT_SCRATCH_NAME " " INIT_DIRECTORY " ", provider.id);
	g_autoptr(GString) mounts = box_read_at(AT_FDCWD, path, LONGEST_FILE);

	return mounts && strstr(mounts->str, mount) ? pid : 0;
}
