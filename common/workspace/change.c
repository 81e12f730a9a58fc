#include "common/workspace/change.h"

#include "common/base/file.h"
#include "common/base/rights.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
	LOCK_PATIENCE_SEC = 5,
	TOTAL_PATIENCE_SEC = 60, /* for a file that others keep changing */
	MAX_ATTRIBUTE = 64 << 10,
};

enum outcome {
	FAILED,
	DONE,
	OVERTAKEN, /* someone else made, replaced or added to the file meanwhile */
};

struct attempt {
	int directory;
	const char *leaf, *shown;
	const char *bytes;
	size_t length;
	int spool; /* unless -1, a file without a name that holds the content in place of `bytes` */
	bool append;
	int old; /* locked; -1 for a new file */
	struct stat st;
	int draft;
	char *draft_name;
	bool draft_is_named;
	const struct box_quota *quota;
};

bool box_require_regular(const struct stat *st, const char *shown, GError **error)
{
	const char *kind = S_ISDIR(st->st_mode)    ? "directory"
			   : S_ISFIFO(st->st_mode) ? "FIFO"
			   : S_ISSOCK(st->st_mode) ? "socket"
			   : S_ISLNK(st->st_mode)  ? "symlink that was swapped in during the call"
						   : "device";

	return S_ISREG(st->st_mode) ||
	       box_fail(error, BOX_NOT_A_FILE, "give the path of a regular file", "%s is a %s", shown, kind);
}

struct step {
	bool (*function)(struct attempt *attempt);
	struct attempt *attempt;
	int cause;
};

static int run_step(void *user)
{
	struct step *step = user;

	setsid();
	signal(SIGXFSZ, SIG_IGN);
	step->cause = step->function(step->attempt) ? 0 : errno;
	return 0;
}

/* Runs a step that must not stop half way in a process of its own, which a kill of box or of its group spares. */
static bool run_to_the_end(bool (*function)(struct attempt *attempt), struct attempt *attempt)
{
	_Alignas(16) char stack[128 << 10];
	struct step step = { function, attempt, EINTR };
	pid_t child = clone(run_step, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, &step);

	if (child < 0)
		return false;
	TEMP_FAILURE_RETRY(waitpid(child, NULL, __WALL));
	errno = step.cause;
	return step.cause == 0;
}

/* sendfile cannot append. */
static bool write_content(const struct attempt *attempt, int to)
{
	char chunk[32 << 10];
	ssize_t got = 1;

	if (attempt->spool < 0)
		return box_write_all(to, attempt->bytes, attempt->length);
	for (off_t at = 0; got > 0; at += got)
		if ((got = pread(attempt->spool, chunk, sizeof(chunk), at)) < 0 || !box_write_all(to, chunk, got))
			return false;
	return true;
}

static bool append_in_place(struct attempt *attempt)
{
	if (write_content(attempt, attempt->old) && fdatasync(attempt->old) == 0)
		return true;
	int cause = errno;

	if (ftruncate(attempt->old, attempt->st.st_size) == 0)
		errno = cause;
	return false;
}

static char *new_draft_name(void)
{
	g_autofree char *unique = g_uuid_string_random();

	return g_strconcat(".box-", unique, NULL);
}

/* A draft without a name leaves nothing behind if box is killed. Network file systems cannot make one. */
static bool open_draft(struct attempt *attempt)
{
	mode_t mode = attempt->old < 0 ? 0666 : 0600;

	attempt->draft = openat(attempt->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (attempt->draft < 0 && errno == EOPNOTSUPP) {
		attempt->draft =
			openat(attempt->directory, attempt->draft_name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
		attempt->draft_is_named = attempt->draft >= 0;
	}
	return attempt->draft >= 0;
}

static bool fill_draft(const struct attempt *attempt)
{
	ssize_t sent = attempt->append && attempt->old >= 0;

	while (sent > 0)
		sent = sendfile(attempt->draft, attempt->old, NULL, 1 << 30);
	return sent == 0 && write_content(attempt, attempt->draft);
}

/* A spool that can be given a name, and holds all of the new content, is the draft already. */
static bool make_draft(struct attempt *attempt)
{
	if (attempt->spool < 0 || (attempt->append && attempt->old >= 0) ||
	    (fcntl(attempt->spool, F_GETFL) & O_TMPFILE) != O_TMPFILE)
		return open_draft(attempt) && fill_draft(attempt);
	attempt->draft = fcntl(attempt->spool, F_DUPFD_CLOEXEC, 0);
	return attempt->draft >= 0;
}

bool box_copy_attributes(int from, int to)
{
	static const char acl[] = "system.posix_acl_access";
	g_autofree char *names = g_malloc(MAX_ATTRIBUTE);
	g_autofree char *value = g_malloc(MAX_ATTRIBUTE);
	ssize_t total = flistxattr(from, names, MAX_ATTRIBUTE);

	fremovexattr(to, acl); /* the directory's default one */
	for (ssize_t at = 0; at < total; at += (ssize_t)strlen(names + at) + 1) {
		if (!g_str_has_prefix(names + at, "user.") && !g_str_equal(names + at, acl))
			continue;
		ssize_t length = fgetxattr(from, names + at, value, MAX_ATTRIBUTE);

		if (length >= 0 && fsetxattr(to, names + at, value, length, 0) < 0)
			return false;
	}
	return true;
}

/* Root takes its own rights back for this one call, on a file that only it holds. */
static bool give_away(int draft, const struct stat *st)
{
	g_auto(BoxRights) rights = { 0 };

	box_act_as_self(&rights);
	return fchown(draft, st->st_uid, st->st_gid) == 0;
}

static bool inherit(const struct attempt *attempt, GError **error)
{
	/* As when anyone writes to a file, the setuid and setgid bits go. */
	if (!box_copy_attributes(attempt->old, attempt->draft) ||
	    fchmod(attempt->draft, attempt->st.st_mode & 0777) < 0)
		return box_fail_errno(error, "cannot keep the mode of %s", attempt->shown);
	if (give_away(attempt->draft, &attempt->st))
		return true;
	box_fail_errno(error, "cannot replace %s and keep its owner and group", attempt->shown);
	return box_refine(error, BOX_PERMISSION_DENIED, "change it in place with a command, or write another file");
}

static bool publish(struct attempt *attempt)
{
	int directory = attempt->directory;
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", attempt->draft);
	if (!attempt->draft_is_named) {
		if (attempt->old < 0)
			return linkat(AT_FDCWD, path, directory, attempt->leaf, AT_SYMLINK_FOLLOW) == 0;
		if (linkat(AT_FDCWD, path, directory, attempt->draft_name, AT_SYMLINK_FOLLOW) < 0)
			return false;
		attempt->draft_is_named = true;
	}
	if (attempt->old < 0 &&
	    renameat2(directory, attempt->draft_name, directory, attempt->leaf, RENAME_NOREPLACE) == 0)
		return true;
	/* EINVAL is from a file system without that flag. */
	return (attempt->old >= 0 || errno == EINVAL) &&
	       renameat(directory, attempt->draft_name, directory, attempt->leaf) == 0;
}

static enum outcome fail_to_write(const struct attempt *attempt, GError **error)
{
	box_fail_errno(error, "cannot write %s", attempt->shown);
	return FAILED;
}

static enum outcome replace(struct attempt *attempt, GError **error)
{
	if (!make_draft(attempt))
		return fail_to_write(attempt, error);
	if (attempt->old >= 0 && !inherit(attempt, error))
		return FAILED;
	if (fsync(attempt->draft) < 0 || !run_to_the_end(publish, attempt))
		return errno == EEXIST ? OVERTAKEN : fail_to_write(attempt, error);
	attempt->draft_is_named = false;
	return DONE;
}

static bool check_quota(const struct attempt *attempt, bool in_place, GError **error)
{
	bool is_new = attempt->old < 0;
	gint64 old_length = is_new ? 0 : attempt->st.st_size;
	gint64 length = (gint64)attempt->length + (attempt->append ? old_length : 0);
	/* A copy fills the holes of a sparse file, and frees nothing while the file has other links. */
	bool frees = !is_new && attempt->st.st_nlink == 1 && !attempt->quota->is_hard;
	gint64 freed = frees ? attempt->st.st_blocks * S_BLKSIZE : 0;
	gint64 added = box_quota_size_on_disk(length) - (in_place ? box_quota_size_on_disk(old_length) : freed);

	return box_quota_check(attempt->quota, added, is_new, attempt->shown, error);
}

static enum outcome store(struct attempt *attempt, GError **error)
{
	/* A file's other hard links may be outside the workspace, so such a file is never changed in place. */
	bool in_place = attempt->append && attempt->old >= 0 && attempt->st.st_nlink == 1 &&
			!(attempt->st.st_mode & (S_ISUID | S_ISGID));

	if (attempt->quota && !check_quota(attempt, in_place, error))
		return FAILED;
	if (in_place)
		return run_to_the_end(append_in_place, attempt) ? DONE : fail_to_write(attempt, error);
	g_autofree char *draft_name = new_draft_name();

	attempt->draft_name = draft_name;
	enum outcome outcome = replace(attempt, error);

	if (attempt->draft_is_named)
		unlinkat(attempt->directory, draft_name, 0);
	box_close_fd(&attempt->draft);
	return outcome;
}

static enum outcome edit_and_store(struct attempt *attempt, const struct box_change *change, GError **error)
{
	bool fits = attempt->st.st_size <= BOX_MAX_EDIT_BYTES;
	g_autoptr(GString) old = fits ? box_read_all(attempt->old, BOX_MAX_EDIT_BYTES) : NULL;

	if (!fits)
		box_fail(error, BOX_TOO_LARGE, "change it with a command, such as sed",
			 "File exceeds the %d-byte edit limit.", BOX_MAX_EDIT_BYTES);
	else if (!old)
		box_fail_errno(error, "cannot read %s", attempt->shown);
	g_autoptr(GString) edited = old ? change->edit(old, change->user, error) : NULL;

	if (!edited)
		return FAILED;
	attempt->bytes = edited->str;
	attempt->length = edited->len;
	return store(attempt, error);
}

static gint64 seconds_from_now(int seconds)
{
	return g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC;
}

/* Polls, because a command may hold the lock for ever. */
static bool lock(int fd)
{
	gint64 deadline = seconds_from_now(LOCK_PATIENCE_SEC);

	for (gulong pause = 250; flock(fd, LOCK_EX | LOCK_NB) < 0; pause = MIN(2 * pause, 8000)) {
		if (errno != EWOULDBLOCK || g_get_monotonic_time() > deadline)
			return false;
		g_usleep(pause);
	}
	return true;
}

/* A file that has grown meanwhile is not stuck: appends are taking their turns, which on a slow disk adds up. */
static enum outcome fail_to_lock(int fd, off_t size_before, const char *shown, GError **error)
{
	struct stat st;

	if (errno != EWOULDBLOCK)
		box_fail_errno(error, "cannot lock %s", shown);
	else if (fstat(fd, &st) == 0 && st.st_size > size_before)
		return OVERTAKEN;
	else
		box_fail(error, BOX_BUSY, "end the process that holds the lock, or try again later",
			 "%s has been locked by another process for %d s", shown, LOCK_PATIENCE_SEC);
	return FAILED;
}

static enum outcome try_change(struct attempt *attempt, const struct box_change *change, GError **error)
{
	BOX_AUTO_FD int found = openat(attempt->directory, attempt->leaf, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat opened;

	if (found < 0 && errno == ENOENT && !change->edit)
		return store(attempt, error);
	if (found < 0 || fstat(found, &opened) < 0)
		return fail_to_write(attempt, error);
	if (!box_require_regular(&opened, attempt->shown, error))
		return FAILED;
	/* A rename would not ask whether the file may be written. This does. */
	BOX_AUTO_FD int old = box_reopen(found, O_RDWR | O_APPEND);

	if (old < 0)
		return fail_to_write(attempt, error);
	if (!lock(old))
		return fail_to_lock(old, opened.st_size, attempt->shown, error);
	if (fstatat(attempt->directory, attempt->leaf, &attempt->st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !box_same_file(&attempt->st, &opened))
		return OVERTAKEN;
	attempt->old = old;
	if (change->append && change->check_append && !change->check_append(old, change->user, error))
		return FAILED;
	return change->edit ? edit_and_store(attempt, change, error) : store(attempt, error);
}

static int open_spool(int directory)
{
	BOX_AUTO_FD int spool = openat(directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);

	if (spool >= 0 || errno != EOPNOTSUPP)
		return g_steal_fd(&spool);
	g_autofree char *name = new_draft_name();

	spool = openat(directory, name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
	return spool >= 0 && unlinkat(directory, name, 0) == 0 ? g_steal_fd(&spool) : -1;
}

/* The cap is checked exactly once the length is known. Here it stops a stream that can no longer fit. */
static bool fill_spool(struct attempt *attempt, struct box_stream *rest, GError **error)
{
	g_autoptr(GString) part = g_string_new_len(attempt->bytes, (gssize)attempt->length);
	struct stat old;
	bool replaces = !attempt->append && fstatat(attempt->directory, attempt->leaf, &old, AT_SYMLINK_NOFOLLOW) == 0;
	gint64 freed = replaces ? old.st_blocks * S_BLKSIZE : 0;

	if (replaces && !box_require_regular(&old, attempt->shown, error))
		return false;
	do {
		if (attempt->quota &&
		    !box_quota_check(attempt->quota, (gint64)attempt->length - freed, 0, attempt->shown, error))
			return false;
		if (!box_write_all(attempt->spool, part->str, part->len))
			return box_fail_errno(error, "cannot write %s", attempt->shown);
		if (!rest->read(rest->user, g_string_truncate(part, 0), error))
			return false;
		rest->length += part->len;
		attempt->length += part->len;
	} while (part->len > 0);
	return true;
}

bool box_change_file(int directory, const char *leaf, const char *shown, const struct box_change *change,
		     GError **error)
{
	BOX_AUTO_FD int spool = change->rest ? open_spool(directory) : -1;
	struct attempt first = { directory, leaf,           shown,     change->bytes, change->length,
				 spool,     change->append, .old = -1, .draft = -1,   .quota = change->quota };

	if (change->rest && spool < 0)
		return box_fail_errno(error, "cannot write %s", shown);
	if (change->rest && !fill_spool(&first, change->rest, error))
		return false;
	gint64 deadline = seconds_from_now(TOTAL_PATIENCE_SEC);

	do {
		struct attempt attempt = first;
		enum outcome outcome = try_change(&attempt, change, error);

		if (outcome != OVERTAKEN)
			return outcome == DONE;
	} while (g_get_monotonic_time() < deadline);
	return box_fail(error, BOX_BUSY, "try again later", "another process keeps changing %s", shown);
}
