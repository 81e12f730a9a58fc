#include "box-exec/limits/disk/volume.h"

#include "common/workspace/project-id.h"

#include <linux/magic.h>
#include <sys/vfs.h>

enum {
	FASTEST_BYTES_PER_MS = 4 << 20,
	FASTEST_INODES_PER_MS = 200,
	SIZE_PER_RESERVE = 10,      /* the reserve is at most a tenth of the file system */
	BYTES_PER_INODE = 16 << 10, /* ext4's usual ratio gives the reserve of inodes */
	/* Below the reserve, a sandbox is left alone until it has added these parts of what is still free. */
	FREE_PER_ADDED = 3,
	FREE_PER_ADDED_IN_PERIOD = 16,
};

/* Bytes or inodes. */
struct resource {
	gint64 free, reserve;            /* the reserve is 0 until the first sample */
	gint64 added, added_in_activity; /* by the sandbox, less what anyone has freed since */
	gint64 explained, unexplained;   /* growth since the last walk began, as counters show it or do not */
	gint64 walked;                   /* what the last walk found */
};

struct volume {
	dev_t device;
	GPtrArray *trees; /* ended by NULL */
	struct resource bytes, inodes;
	bool was_walked;
};

static struct volume *find_volume(GPtrArray *volumes, dev_t device)
{
	for (guint i = 0; i < volumes->len; i++)
		if (((struct volume *)volumes->pdata[i])->device == device)
			return volumes->pdata[i];
	struct volume *volume = g_new(struct volume, 1);

	*volume = (struct volume){ .device = device, .trees = g_ptr_array_new_with_free_func(g_free) };
	g_ptr_array_add(volume->trees, NULL);
	g_ptr_array_add(volumes, volume);
	return volume;
}

static char *const *trees_of(const struct volume *volume)
{
	return (char *const *)volume->trees->pdata;
}

void volumes_add_tree(GPtrArray *volumes, const char *path)
{
	struct stat st;

	for (guint i = 0; i < volumes->len; i++)
		if (g_strv_contains((const char *const *)trees_of(volumes->pdata[i]), path))
			return;
	if (stat(path, &st) < 0)
		return;
	struct volume *volume = find_volume(volumes, st.st_dev);

	g_ptr_array_insert(volume->trees, 0, g_strdup(path));
	volume->was_walked = false;
}

void volume_free(struct volume *volume)
{
	g_ptr_array_unref(volume->trees);
	g_free(volume);
}

static void charge(struct resource *resource, gint64 amount)
{
	resource->added = MAX(resource->added + amount, 0);
	resource->added_in_activity = MAX(resource->added_in_activity + amount, 0);
}

/* Anyone may be filling the file system, so the sandbox is charged no more than it has written. */
static bool update(struct resource *resource, gint64 free, gint64 reserve, gint64 written, bool ran)
{
	gint64 growth = resource->reserve ? resource->free - free : 0, own = MIN(growth, written);

	resource->free = free;
	resource->reserve = reserve;
	charge(resource, own);
	resource->explained += MAX(own, 0);
	resource->unexplained += ran ? growth - own : 0;
	return own > 0;
}

/* Any one of the trees may have been removed. */
static bool read_file_system(const struct volume *volume, struct statfs *fs)
{
	for (char *const *tree = trees_of(volume); *tree; tree++)
		if (box_statfs_uncapped(*tree, fs))
			return true;
	return false;
}

static gint64 reserve_of(const struct statfs *fs, gint64 reserve_bytes)
{
	return MIN(reserve_bytes, (gint64)fs->f_blocks * fs->f_frsize / SIZE_PER_RESERVE);
}

/* Near the reserve, that is as much as a writer would be left alone with. */
gint64 volumes_room(const GPtrArray *volumes, dev_t device, gint64 reserve_bytes)
{
	for (guint i = 0; i < volumes->len; i++) {
		const struct volume *volume = volumes->pdata[i];
		struct statfs fs;

		if (volume->device != device || !read_file_system(volume, &fs) || !fs.f_blocks)
			continue;
		gint64 free = (gint64)fs.f_bavail * fs.f_frsize;

		return MAX(free - reserve_of(&fs, reserve_bytes), free / (FREE_PER_ADDED + 1));
	}
	return G_MAXINT64;
}

bool volume_sample(struct volume *volume, const struct process_counters *done, gint64 reserve_bytes)
{
	bool ran = done->cpu_microseconds > 0;
	struct statfs fs;

	if (!read_file_system(volume, &fs))
		fs = (struct statfs){ 0 };
	update(&volume->inodes, (gint64)fs.f_ffree,
	       MIN(reserve_bytes / BYTES_PER_INODE, (gint64)(fs.f_files / SIZE_PER_RESERVE)), 0, ran);
	return update(&volume->bytes, (gint64)fs.f_bavail * fs.f_frsize, reserve_of(&fs, reserve_bytes),
		      fs.f_type == TMPFS_MAGIC ? done->sent : done->stored, ran);
}

static bool is_low(const struct resource *resource)
{
	return resource->free < resource->reserve;
}

bool volume_is_low(const struct volume *volume)
{
	return is_low(&volume->bytes) || is_low(&volume->inodes);
}

/* Some file systems report no size, and Btrfs no inodes. */
static gint64 safe_ms(const struct resource *resource, gint64 fastest_per_ms)
{
	return resource->reserve ? (resource->free - resource->reserve) / fastest_per_ms : G_MAXINT;
}

gint64 volume_safe_ms(const struct volume *volume)
{
	return MIN(safe_ms(&volume->bytes, FASTEST_BYTES_PER_MS), safe_ms(&volume->inodes, FASTEST_INODES_PER_MS));
}

static bool needs_walk(const struct resource *resource)
{
	return is_low(resource) && resource->unexplained > resource->free / FREE_PER_ADDED_IN_PERIOD;
}

char *const *volume_begin_walk(struct volume *volume)
{
	if (!needs_walk(&volume->bytes) && !needs_walk(&volume->inodes))
		return NULL;
	volume->bytes.unexplained = volume->inodes.unexplained = 0;
	return trees_of(volume);
}

static bool take_walk(struct resource *resource, gint64 found, bool has_earlier)
{
	gint64 uncharged = has_earlier ? MAX(found - resource->walked - resource->explained, 0) : 0;

	charge(resource, uncharged);
	resource->walked = found;
	resource->explained = 0;
	return uncharged > 0;
}

bool volume_take_walk(struct volume *volume, const struct box_usage *usage)
{
	bool more_bytes = take_walk(&volume->bytes, usage->bytes, volume->was_walked);
	bool more_inodes = take_walk(&volume->inodes, usage->entries, volume->was_walked);

	volume->was_walked = true;
	return more_bytes || more_inodes;
}

static bool is_being_used_up(const struct resource *resource)
{
	return is_low(resource) && resource->added > resource->free / FREE_PER_ADDED &&
	       resource->added_in_activity > resource->free / FREE_PER_ADDED_IN_PERIOD;
}

char *volume_accuse(const struct volume *volume, gint64 *bytes)
{
	bool of_space = is_being_used_up(&volume->bytes);
	const struct resource *resource = of_space ? &volume->bytes : &volume->inodes;
	int shift = of_space ? 20 : 0;

	*bytes = of_space ? resource->added_in_activity : 0;
	if (!is_being_used_up(resource))
		return NULL;
	return g_strdup_printf("it was filling a disk that has %" G_GINT64_FORMAT
			       " %s left, and box keeps %" G_GINT64_FORMAT
			       " free (box.limits.disk_reserve_mb); delete files to make room",
			       resource->free >> shift, of_space ? "MiB" : "inodes", resource->reserve >> shift);
}

void volume_begin_activity(struct volume *volume)
{
	volume->bytes.added_in_activity = volume->inodes.added_in_activity = 0;
}
