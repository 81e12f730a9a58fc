#include "box-checkpoint/restore/apply.h"

#include "box-checkpoint/restore/leaf.h"
#include "box-checkpoint/restore/opened.h"
#include "common/base/file.h"
#include "common/base/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

struct applier {
	struct leaf_writer leaves;
	GPtrArray *failures;
};

static void take_steps(struct applier *applier, int directory, GPtrArray *steps);

/* A read-only directory is opened up for as long as that takes. If it cannot be, the steps say so. */
static bool work_inside(struct applier *applier, int directory, const char *path, GPtrArray *steps)
{
	g_autofree char *same_directory = g_strdup_printf("/proc/self/fd/%d", directory);
	struct stat st;

	if (fstat(directory, &st) < 0)
		return false;
	if (steps->len == 0 || (st.st_mode & 0700) == 0700) {
		take_steps(applier, directory, steps);
		return true;
	}
	struct opened note = opened_note(applier->leaves.store, path, &st);
	bool opened = chmod(same_directory, st.st_mode | 0700) == 0;

	take_steps(applier, directory, steps);
	bool closed = !opened || chmod(same_directory, st.st_mode) == 0;
	int cause = errno;

	opened_forget(applier->leaves.store, &note);
	errno = cause;
	return closed;
}

static bool remove_directory(struct applier *applier, int parent, const struct step *step, GError **error)
{
	BOX_AUTO_FD int fd = box_open_directory(parent, step->now->name);
	guint failures = applier->failures->len;

	if (fd < 0)
		return errno == ENOENT || fail_to_restore(step->path, error);
	if (!work_inside(applier, fd, step->path, step->inside))
		return fail_to_restore(step->path, error);
	if (applier->failures->len > failures)
		return false;
	return unlinkat(parent, step->now->name, AT_REMOVEDIR) == 0 || fail_to_restore(step->path, error);
}

static bool restore_directory(struct applier *applier, int parent, const struct step *step, GError **error)
{
	const struct entry *wanted = step->wanted;
	bool is_new = !is_directory(step->now);

	if (is_new && mkdirat(parent, wanted->name, wanted->mode) < 0 && errno != EEXIST)
		return fail_to_restore(step->path, error);
	BOX_AUTO_FD int fd = box_open_directory(parent, wanted->name);

	if (fd < 0 || !work_inside(applier, fd, step->path, step->inside))
		return fail_to_restore(step->path, error);
	return step->now == wanted ||
	       set_attributes(fd, wanted, is_new && applier->leaves.old_times ? &wanted->mtime : NULL) ||
	       fail_to_restore(step->path, error);
}

static bool take_step(struct applier *applier, int directory, const struct step *step, GError **error)
{
	const struct entry *now = step->now, *wanted = step->wanted;

	if (is_directory(now) && !is_directory(wanted))
		return remove_directory(applier, directory, step, error) &&
		       (!wanted || leaf_write(&applier->leaves, directory, step->path, NULL, wanted, error));
	if (wanted && !is_directory(wanted))
		return leaf_write(&applier->leaves, directory, step->path, now, wanted, error);
	if (now && !is_directory(now) && !leaf_remove(applier->leaves.store, directory, step->path, now, error))
		return false;
	return !wanted || restore_directory(applier, directory, step, error);
}

static void take_steps(struct applier *applier, int directory, GPtrArray *steps)
{
	guint failures = applier->failures->len;

	for (guint i = 0; i < steps->len; i++) {
		struct step *step = steps->pdata[i];
		GError *failure = NULL;

		step->done = (!step->needs_the_rest || applier->failures->len == failures) &&
			     take_step(applier, directory, step, &failure);
		if (failure)
			g_ptr_array_add(applier->failures, failure);
	}
}

static void list_times(const GPtrArray *steps, GArray *times)
{
	for (guint i = 0; steps && i < steps->len; i++) {
		const struct step *step = steps->pdata[i];

		if (step->wanted)
			g_array_append_val(times, step->wanted->mtime);
		list_times(step->inside, times);
	}
}

bool apply_plan(struct store *store, struct plan *plan, bool old_times, GError **error)
{
	g_autoptr(GHashTable) written = leaf_written_new();
	g_autoptr(GArray) times = g_array_new(FALSE, FALSE, sizeof(struct timespec));
	struct applier applier = { { store, old_times, written, .times = times }, plan->failures };
	g_auto(BoxRights) rights = { 0 };
	struct rlimit limit;

	list_times(plan->steps, times);
	g_array_sort(times, compare_times);
	clock_gettime(CLOCK_REALTIME, &applier.leaves.start);
	/* Each level holds a descriptor, and the usual soft limit is less than LISTING_MAX_DEPTH. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
	if (!box_act_as_owner_of(&rights, store->workspace, error))
		return false;
	return (work_inside(&applier, store->workspace, "", plan->steps) &&
		(!plan->mode || fchmod(store->workspace, plan->mode) == 0)) ||
	       fail_to_restore(store->workspace_path, error);
}
