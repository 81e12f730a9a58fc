#include "box-exec/limits/record.h"

#include "box-exec/limits/cgroup.h"
#include "common/base/file.h"
#include "common/base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
	RECORD_VERSION = 1,
	RECORD_LIMIT = 1 << 16
};

bool record_write(int record, json_t *paths, GError **error)
{
	json_auto_t *note = json_pack("{s:i, s:O}", "version", RECORD_VERSION, "cgroups", paths);
	g_autofree char *text = box_json_dump(note);
	BOX_AUTO_FD int fd = openat(record, RECORD_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || !box_write_all(fd, text, strlen(text)))
		return box_fail_errno(error, "cannot write the sandbox's " RECORD_NAME " beneath box.local.host_root");
	return true;
}

bool record_remove_cgroups(int record)
{
	g_autoptr(GString) text = box_read_at(record, RECORD_NAME, RECORD_LIMIT);

	if (!text)
		return errno == ENOENT;
	json_auto_t *note = json_loadb(text->str, text->len, 0, NULL);

	if (!note)
		return true; /* the keeper died while writing it, and so before making any cgroup */
	if (box_json_int(note, "version") != RECORD_VERSION)
		return false; /* left for the box that understands it */
	g_auto(GStrv) paths = box_json_to_strv(json_object_get(note, "cgroups"));
	bool removed = true;

	for (char **path = paths; path && *path; path++) {
		g_autofree char *name = g_path_get_basename(*path);

		if (g_str_has_prefix(name, CGROUP_PREFIX) && rmdir(*path) < 0 && errno != ENOENT)
			removed = false;
	}
	return removed;
}
