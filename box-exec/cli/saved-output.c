#include "box-exec/cli/saved-output.h"

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/workspace/quota.h"
#include "common/workspace/session-files.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define BETWEEN_STREAMS "\nstderr:\n"

enum {
	LEAST_WORTH_SAVING = 4096
};

struct room {
	gint64 bytes;
	const char *bound; /* what keeps it from being more */
};

static void narrow(struct room *room, gint64 bytes, const char *bound)
{
	if (bytes < room->bytes)
		*room = (struct room){ bytes, bound };
}

/* Only half of what is left is taken, so that saving never stops the next command from writing. */
static bool measure_room(const struct box_spec *spec, const struct box_session_files *files, struct room *room,
			 GError **error)
{
	struct box_quota quota;
	struct statvfs disk;

	*room = (struct room){ (gint64)SPOOL_MAX_MIB << 20, "that is the most that is ever saved" };
	if (statvfs(files->scratch, &disk) < 0)
		return box_fail_errno(error, "cannot find the session's files");
	gint64 reserve = MIN(spec->disk_reserve_mb << 20, (gint64)(disk.f_blocks * disk.f_frsize / 10));

	narrow(room, ((gint64)(disk.f_bavail * disk.f_frsize) - reserve) / 2, "the disk is nearly full");
	if (spec->disk_mb && !box_quota_measure(&quota, spec, false, error))
		return false;
	if (spec->disk_mb)
		narrow(room, quota.entries > 1 ? quota.bytes / 2 : 0,
		       "the sandbox's disk limit leaves no room for more");
	return room->bytes >= LEAST_WORTH_SAVING || box_fail(error, BOX_NO_SPACE, NULL, "%s", room->bound);
}

/* A flood on one stream leaves the other half of the room. Returns how much was written, or -1. */
static gint64 write_streams(int file, const struct spool *out, const struct spool *err, gint64 room)
{
	gint64 of_err = MIN(err->held, MAX(room / 2, room - out->held)), of_out = MIN(out->held, room - of_err);
	const char *between = of_out && of_err ? BETWEEN_STREAMS : "";
	bool written = spool_write(out, of_out, file) && box_write_all(file, between, strlen(between)) &&
		       spool_write(err, of_err, file);

	return written ? of_out + of_err : -1;
}

static bool save(const struct box_spec *spec, const struct spool *out, const struct spool *err, json_t *result,
		 GString *hint, GError **error)
{
	g_autoptr(BoxSessionFiles) files = box_session_files_find(spec);
	struct room room;

	if (!files)
		return box_fail(error, BOX_SESSION_LOST, NULL, "the session has ended");
	if (!measure_room(spec, files, &room, error))
		return false;
	g_autofree char *name = g_strdup_printf("box-output-%08x.txt", g_random_int());
	g_autofree char *path = g_build_filename(files->tmp.target, name, NULL);
	BOX_AUTO_FD int file = box_session_files_create(files, name);
	gint64 saved = file < 0 ? -1 : write_streams(file, out, err, room.bytes);
	int failure = out->failure ? out->failure : err->failure;

	if (saved < 0) {
		box_fail_errno(error, "cannot write %s", path);
		(void)!ftruncate(file, 0); /* gives the space back */
		return false;
	}
	json_object_set_new(result, "output_path", box_json_text(path));
	if (saved == out->total + err->total) {
		g_string_append_printf(hint, "All %s is in output_path",
				       box_json_int(result, "dropped_bytes") ? "that was not dropped" : "of it");
	} else {
		g_autofree char *size = g_format_size_full(saved, G_FORMAT_SIZE_IEC_UNITS);

		g_string_append_printf(hint, "Only its first %s (%s) is in output_path", size,
				       failure ? g_strerror(failure) : room.bound);
	}
	g_string_append(hint, files->tmp.writable ? ": read or grep that." : ", which only the file tools can see.");
	return true;
}

void saved_output_report(const struct box_spec *spec, const struct spool *out, const struct spool *err, json_t *result)
{
	g_autoptr(GString) hint = g_string_new(box_json_string(result, "hint"));
	g_autoptr(GError) error = NULL;

	g_string_append_printf(hint, "%sThe middle of the output was cut. ", hint->len ? " " : "");
	if (!save(spec, out, err, result, hint, &error))
		g_string_append_printf(hint, "It could not be saved (%s): filter the output to see more of it.",
				       error->message);
	json_object_set_new(result, "hint", box_json_text(hint->str));
}
