#include "box-exec/keeper/allocation.h"

#include "box-exec/keeper/state.h"
#include "common/base/file.h"
#include "common/workspace/usage.h"

#include <errno.h>

enum {
	MOST_WAITING = 4096
};

struct waiting {
	struct box_allocation allocation;
	guint64 walk;
};

static GQueue queue;

static void answer(struct box_allocation allocation, int refusal)
{
	allocation.refusal = refusal;
	keeper_send(BOX_FRAME_ALLOCATE, 0, &allocation, sizeof(allocation));
}

static void refuse(struct box_allocation allocation, int refusal, const char *limit, gint64 room)
{
	struct command *command = g_hash_table_lookup(keeper.commands, GUINT_TO_POINTER((guint32)allocation.tag));
	bool runs = command && !command->ended;
	char **notice = runs ? &command->disk_notice : &keeper.disk_notice;
	g_autofree char *asked = g_format_size_full(allocation.bytes, G_FORMAT_SIZE_IEC_UNITS);
	g_autofree char *left = g_format_size_full(room, G_FORMAT_SIZE_IEC_UNITS);

	g_free(*notice);
	*notice = g_strdup_printf("%s was refused an allocation of %s: %s leaves room for %s",
				  runs ? "the command" : "a background job", asked, limit, left);
	if (runs)
		command->hit_disk = true;
	answer(allocation, refusal);
}

static void judge_by_cap(struct box_allocation allocation)
{
	gint64 room = disk_watch_claim(keeper.disk, allocation.bytes);

	if (allocation.bytes > room)
		refuse(allocation, EDQUOT, "the disk limit (--disk)", room);
	else
		answer(allocation, 0);
}

void allocation_on_measured(guint64 walk)
{
	while (queue.head && ((struct waiting *)queue.head->data)->walk <= walk) {
		g_autofree struct waiting *waiting = g_queue_pop_head(&queue);

		judge_by_cap(waiting->allocation);
	}
}

static bool is_on(const char *path, guint64 device)
{
	struct stat st;

	return stat(path, &st) == 0 && st.st_dev == device;
}

/* The path is the sandbox's own word, and is only compared. */
static bool is_in_a_mount(const char *path)
{
	const GPtrArray *mounts = keeper.sandbox.spec->mounts;

	for (guint i = 0; i < mounts->len; i++) {
		const struct box_mount *mount = mounts->pdata[i];

		if (mount->writable && !g_str_equal(mount->target, BOX_HOME) && box_path_beneath(path, mount->target))
			return true;
	}
	return false;
}

/* Returns whether the cap counts the file. One in a writable root is given the device that really holds it. */
static bool locate(struct box_allocation *allocation, const char *path)
{
	g_auto(GStrv) trees = box_capped_trees(keeper.sandbox.spec, keeper.sandbox.scratch_path);
	struct stat st;

	if (is_in_a_mount(path))
		return false;
	for (char **tree = trees; *tree; tree++)
		if (is_on(*tree, allocation->device))
			return true;
	if (!allocation->in_overlay || !keeper.sandbox.abilities->mounts_image ||
	    fstat(keeper.sandbox.scratch, &st) < 0)
		return false;
	allocation->device = st.st_dev;
	return true;
}

bool allocation_take_question(const char *payload, size_t length)
{
	struct box_allocation allocation;
	g_autofree char *path = g_strndup(payload + sizeof(allocation), length - sizeof(allocation));

	memcpy(&allocation, payload, sizeof(allocation));
	if (allocation.bytes <= 0 || queue.length >= MOST_WAITING)
		return false;
	bool is_capped = locate(&allocation, path) && keeper.disk;
	gint64 room = keeper.reserve ? disk_reserve_room(keeper.reserve, allocation.device) : G_MAXINT64;
	struct waiting waiting = { .allocation = allocation };

	if (allocation.bytes > room)
		refuse(allocation, ENOSPC, "the reserve of free space (box.limits.disk_reserve_mb)", room);
	else if (!is_capped)
		answer(allocation, 0);
	else if ((waiting.walk = disk_watch_before_claim(keeper.disk, allocation.bytes)))
		g_queue_push_tail(&queue, g_memdup2(&waiting, sizeof(waiting)));
	else
		judge_by_cap(allocation);
	return true;
}
