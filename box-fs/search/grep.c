/*
 * The calling thread walks, fills a ring of batches of files, and delivers the oldest batch's findings. Workers search
 * the batches, and wait once one holds enough undelivered output, so memory is bounded however much is found.
 *
 * Neither engine can be interrupted, and PCRE2's own limit starts afresh at each position in a line. So the caller also
 * watches the processor time of the worker that it waits for, and walks away from one that gets nowhere.
 */
#include "box-fs/search/grep.h"
#include "box-fs/search/thread.h"
#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_WORKERS = 32,
	BATCHES_PER_WORKER = 8,
	BATCH_FILES = 64,
	FILES_CLOSED_AT_ONCE = 16,
	OUTPUT_LIMIT = 128 << 10,
	MAX_HARD_LINES = 20,
	/* In microseconds. A worker's credit grows with what it reads, up to the full amount, and shrinks as it runs.
	 */
	FULL_CREDIT = 3 * G_USEC_PER_SEC,
	CREDIT_PER_BYTE = 4,
	CREDIT_PER_READ = 200,
	CHECK_INTERVAL = 100 * 1000,
};

/* In a batch's output, followed by its text. */
struct record {
	guint64 number;
	guint32 length, match_at;
	guint16 file, kind;
};

struct batch {
	GString *paths;
	struct {
		size_t path;
		int failure;
	} files[BATCH_FILES];
	guint count;
	atomic_uint current;
	struct worker *worker;
	bool done, full;
	GMutex output_lock; /* apart from the pool's, so that workers do not contend for each line */
	GString *output;
};

struct worker {
	struct pool *pool;
	pthread_t thread;
	struct charset *charset;
	struct batch *batch;
	bool owns_descriptors;
	clockid_t clock;
	_Atomic gint64 earned;
	gint64 credit, last_balance; /* the caller's */
};

/* Counted by reference, because a worker may outlive the search. */
struct pool {
	struct regex *regex;
	struct walk_start start;
	enum wanted wanted;
	int context;
	char *charset;
	bool beyond_ascii;
	GMutex lock;
	GCond work_ready, output_ready, output_taken;
	struct batch *ring;
	size_t ring_size, delivered, claimed, filled;
	atomic_bool stopped;
	size_t worker_count, max_workers;
	struct worker workers[MAX_WORKERS];
};

/* The calling thread's own state. */
struct delivery {
	const struct grep *grep;
	GString *records;
	gint64 next_check, deadline;
	int hard_lines;
};

static void clear_pool(void *data)
{
	struct pool *pool = data;

	for (size_t i = 0; i < pool->ring_size; i++) {
		g_string_free(pool->ring[i].paths, TRUE);
		g_string_free(pool->ring[i].output, TRUE);
	}
	g_free(pool->ring);
	g_free(pool->charset);
	regex_free(pool->regex);
	box_close_fd(&pool->start.fd);
}

static struct batch *batch_at(const struct pool *pool, size_t number)
{
	return &pool->ring[number % pool->ring_size];
}

static const char *path_of(const struct batch *batch, guint file)
{
	return batch->paths->str + batch->files[file].path;
}

static void wait_for_delivery(struct pool *pool, struct batch *batch)
{
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&pool->lock);

	batch->full = true;
	g_cond_signal(&pool->output_ready);
	while (batch->full && !pool->stopped)
		g_cond_wait(&pool->output_taken, &pool->lock);
}

static bool record_finding(void *data, const struct finding *finding)
{
	struct worker *worker = data;
	struct batch *batch = worker->batch;
	struct record record = { finding->number, finding->length, finding->match_at, batch->current, finding->kind };

	g_mutex_lock(&batch->output_lock);
	g_string_append_len(batch->output, (char *)&record, sizeof(record));
	g_string_append_len(batch->output, finding->text, finding->length);
	bool full = batch->output->len >= OUTPUT_LIMIT;

	g_mutex_unlock(&batch->output_lock);
	if (full)
		wait_for_delivery(worker->pool, batch);
	return !worker->pool->stopped;
}

static bool record_progress(void *data, size_t bytes)
{
	struct worker *worker = data;

	worker->earned += CREDIT_PER_READ + CREDIT_PER_BYTE * (gint64)bytes;
	return !worker->pool->stopped;
}

/*
 * Each open file counts as a use of the thread's descriptor table and credentials. With copies of its own, which any
 * change of credentials makes, a worker shares no such counter with another core.
 */
static void stop_sharing(struct worker *worker)
{
	worker->owns_descriptors = close_range(worker->pool->start.fd + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0;
	prctl(PR_SET_KEEPCAPS, 0);
}

/* In the worker's own table, all above the start's descriptor are files that it has searched. */
static void close_soon(const struct worker *worker, int fd)
{
	int start = worker->pool->start.fd;

	if (!worker->owns_descriptors || fd < start)
		close(fd);
	else if (fd >= start + FILES_CLOSED_AT_ONCE)
		close_range(start + 1, fd, 0);
}

/* Returns 0 or an errno. The file may have become a FIFO since it was listed. */
static int search_file(const struct worker *worker, struct line_search *search, const char *path)
{
	int fd = walk_open_entry(&worker->pool->start, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	struct stat st;

	if (fd < 0)
		return walk_entry_vanished(errno) ? 0 : errno;
	int failure = fstat(fd, &st) < 0 ? errno : 0;

	if (!failure && S_ISREG(st.st_mode))
		search_lines(search, fd, st.st_size);
	close_soon(worker, fd);
	return failure;
}

static void search_batch(struct worker *worker, struct line_search *search)
{
	struct batch *batch = worker->batch;

	for (guint i = 0; i < batch->count && !worker->pool->stopped; i++) {
		int failure = batch->files[i].failure;

		batch->current = i;
		if (!failure)
			failure = search_file(worker, search, path_of(batch, i));
		if (failure)
			record_finding(worker, &(struct finding){ MISSED_UNREADABLE, failure, "", 0, 0 });
	}
}

/* Hands in the worker's batch and waits for another. */
static bool next_batch(struct worker *worker)
{
	struct pool *pool = worker->pool;
	g_autoptr(GMutexLocker) locked G_GNUC_UNUSED = g_mutex_locker_new(&pool->lock);

	if (worker->batch)
		worker->batch->done = true;
	if (worker->batch == batch_at(pool, pool->delivered))
		g_cond_signal(&pool->output_ready);
	while (pool->claimed == pool->filled && !pool->stopped)
		g_cond_wait(&pool->work_ready, &pool->lock);
	if (pool->stopped)
		return false;
	worker->batch = batch_at(pool, pool->claimed++);
	worker->batch->worker = worker;
	return true;
}

static void *work(void *data)
{
	struct worker *worker = data;
	struct pool *pool = worker->pool;
	struct line_search search = { .matcher = matcher_new(pool->regex),
				      .wanted = pool->wanted,
				      .context = pool->context,
				      .charset = worker->charset,
				      .beyond_ascii = pool->beyond_ascii,
				      .found = record_finding,
				      .progressed = record_progress,
				      .data = worker };

	pthread_getcpuclockid(pthread_self(), &worker->clock);
	stop_sharing(worker);
	while (next_batch(worker))
		search_batch(worker, &search);
	matcher_free(search.matcher);
	charset_free(search.charset);
	g_free(search.storage);
	g_atomic_rc_box_release_full(pool, clear_pool);
	return NULL;
}

static bool add_worker(struct pool *pool)
{
	struct worker *worker = &pool->workers[pool->worker_count];

	worker->charset = charset_open(pool->charset, NULL);
	worker->pool = g_atomic_rc_box_acquire(pool);
	worker->credit = FULL_CREDIT;
	if (!worker->charset || !thread_start(&worker->thread, pool->worker_count, work, worker)) {
		g_clear_pointer(&worker->charset, charset_free);
		g_atomic_rc_box_release(pool);
		pool->max_workers = pool->worker_count;
		return false;
	}
	pool->worker_count++;
	return true;
}

/* The first batches are small, so that a few large files are shared out too. */
static bool fill_batch(struct pool *pool, struct walk *walk)
{
	struct batch *batch = batch_at(pool, pool->filled);
	size_t size = MIN(1 + pool->filled / pool->max_workers, BATCH_FILES);
	struct walk_entry entry;

	g_string_truncate(batch->paths, 0);
	batch->count = 0;
	batch->current = 0;
	batch->done = false;
	batch->worker = NULL;
	while (batch->count < size && walk_next(walk, &entry)) {
		if (entry.is_directory && !entry.failure)
			continue;
		batch->files[batch->count].path = batch->paths->len;
		batch->files[batch->count++].failure = entry.failure;
		g_string_append_len(batch->paths, entry.path.full, strlen(entry.path.full) + 1);
	}
	return batch->count > 0;
}

static void fill_ring(struct pool *pool, struct walk *walk)
{
	while (pool->filled - pool->delivered < pool->ring_size && fill_batch(pool, walk)) {
		g_mutex_lock(&pool->lock);
		pool->filled++;
		g_mutex_unlock(&pool->lock);
		g_cond_signal(&pool->work_ready);
		if (pool->worker_count < MIN(pool->filled, pool->max_workers))
			add_worker(pool);
	}
}

static bool is_out_of_credit(struct worker *worker)
{
	struct timespec used = { 0 };

	clock_gettime(worker->clock, &used);
	gint64 balance = worker->earned - (used.tv_sec * G_USEC_PER_SEC + used.tv_nsec / 1000);

	worker->credit = MIN(FULL_CREDIT, worker->credit + balance - worker->last_balance);
	worker->last_balance = balance;
	return worker->credit < 0;
}

static bool give_up(const struct delivery *delivery, const char *path, enum finding_kind why)
{
	delivery->grep->found(delivery->grep->data, path, &(struct finding){ why, 0, "", 0, 0 });
	return false;
}

static bool deliver_records(struct delivery *delivery, const struct batch *batch)
{
	const char *p = delivery->records->str, *end = p + delivery->records->len;

	for (struct record record; p < end; p += sizeof(record) + record.length) {
		memcpy(&record, p, sizeof(record));
		struct finding finding = { record.kind, record.number, p + sizeof(record), record.length,
					   record.match_at };

		if (!delivery->grep->found(delivery->grep->data, path_of(batch, record.file), &finding))
			return false;
		if (finding.kind == MISSED_HARD_LINE && ++delivery->hard_lines == MAX_HARD_LINES)
			return give_up(delivery, path_of(batch, record.file), MISSED_THE_REST);
	}
	return true;
}

/* A buffer that one long line has grown would otherwise stay in the ring. */
static void take_output(struct delivery *delivery, struct batch *batch)
{
	if (delivery->records->allocated_len > 2 * OUTPUT_LIMIT) {
		g_string_free(delivery->records, TRUE);
		delivery->records = g_string_new(NULL);
	}
	GString *empty = g_string_truncate(delivery->records, 0);

	g_mutex_lock(&batch->output_lock);
	delivery->records = batch->output;
	batch->output = empty;
	g_mutex_unlock(&batch->output_lock);
}

/* Delivers what the oldest batch has, once it is done or full or a check is due. Returns whether to go on. */
static bool deliver(struct pool *pool, struct delivery *delivery)
{
	struct batch *batch = batch_at(pool, pool->delivered);

	g_mutex_lock(&pool->lock);
	while (!batch->done && !batch->full &&
	       g_cond_wait_until(&pool->output_ready, &pool->lock, delivery->next_check))
		continue;
	bool done = batch->done;
	struct worker *worker = batch->worker;

	take_output(delivery, batch);
	if (batch->full)
		g_cond_broadcast(&pool->output_taken);
	batch->full = false;
	pool->delivered += done;
	g_mutex_unlock(&pool->lock);

	gint64 now = g_get_monotonic_time();
	bool due = now >= delivery->next_check, stuck = due && !done && worker && is_out_of_credit(worker);

	if (due)
		delivery->next_check = now + CHECK_INTERVAL;
	if (!deliver_records(delivery, batch))
		return false;
	if (stuck || now >= delivery->deadline)
		return give_up(delivery, path_of(batch, batch->current), stuck ? MISSED_THE_REST : MISSED_DEADLINE);
	return true;
}

/* Only then is it worth checking that each file is UTF-8. */
static bool is_beyond_ascii(const char *pattern)
{
	return !g_str_is_ascii(pattern) || strstr(pattern, "\\x") || strstr(pattern, "\\p");
}

static struct pool *new_pool(const struct grep *grep, struct regex *regex, const struct walk_start *start)
{
	struct pool *pool = g_atomic_rc_box_new0(struct pool);

	pool->regex = regex;
	pool->start = *start;
	pool->start.fd = fcntl(start->fd, F_DUPFD_CLOEXEC, 0);
	pool->wanted = grep->wanted;
	pool->charset = g_strdup(grep->charset);
	pool->beyond_ascii = is_beyond_ascii(grep->pattern.text);
	pool->context = grep->wanted == WANT_LINES ? grep->context : 0;
	pool->max_workers = MIN(g_get_num_processors(), MAX_WORKERS);
	pool->ring_size = pool->max_workers * BATCHES_PER_WORKER;
	pool->ring = g_new0(struct batch, pool->ring_size);
	for (size_t i = 0; i < pool->ring_size; i++) {
		pool->ring[i].paths = g_string_new(NULL);
		pool->ring[i].output = g_string_new(NULL);
	}
	return pool;
}

static void stop_pool(struct pool *pool)
{
	bool idle = pool->delivered == pool->filled;

	g_mutex_lock(&pool->lock);
	pool->stopped = true;
	g_mutex_unlock(&pool->lock);
	g_cond_broadcast(&pool->work_ready);
	g_cond_broadcast(&pool->output_taken);
	for (size_t i = 0; i < pool->worker_count; i++) {
		if (idle)
			pthread_join(pool->workers[i].thread, NULL);
		else
			pthread_detach(pool->workers[i].thread);
	}
	g_atomic_rc_box_release_full(pool, clear_pool);
}

bool grep_walk(const struct grep *grep, struct walk *walk, GError **error)
{
	g_autoptr(Charset) known = charset_open(grep->charset, error);
	struct regex *regex = known ? regex_compile(&grep->pattern, error) : NULL;

	if (!regex)
		return false;
	struct pool *pool = new_pool(grep, regex, walk_start(walk));

	if (pool->start.fd < 0 || !add_worker(pool)) {
		stop_pool(pool);
		return box_fail(error, BOX_FAILED, "raise the limits on processes and open files",
				"cannot start the search");
	}
	gint64 now = g_get_monotonic_time();
	struct delivery delivery = {
		.grep = grep,
		.records = g_string_new(NULL),
		.next_check = now + CHECK_INTERVAL,
		.deadline = grep->deadline_sec ? now + grep->deadline_sec * G_TIME_SPAN_SECOND : G_MAXINT64,
	};

	do
		fill_ring(pool, walk);
	while (pool->delivered < pool->filled && deliver(pool, &delivery));
	g_string_free(delivery.records, TRUE);
	stop_pool(pool);
	return true;
}

GError *grep_error(const char *path, const struct finding *finding)
{
	static const char simplify[] = "simplify the pattern: avoid a repeat inside a repeat, and several .* in a row";
	GError *error = NULL;

	if (finding->kind == MISSED_UNREADABLE)
		return walk_error(path, (int)finding->number);
	if (finding->kind == MISSED_LONG_LINE)
		box_fail(&error, BOX_TOO_LARGE, "search that file with a command",
			 "line %" G_GUINT64_FORMAT " of %s was not searched: it is longer than %d MiB", finding->number,
			 path, LINE_MAX_MIB);
	else if (finding->kind == MISSED_HARD_LINE)
		box_fail(&error, BOX_PATTERN_TOO_COSTLY, simplify,
			 "line %" G_GUINT64_FORMAT " of %s was not searched: the pattern backtracks too much",
			 finding->number, path);
	else if (finding->kind == MISSED_THE_REST)
		box_fail(&error, BOX_PATTERN_TOO_COSTLY, simplify,
			 "the search stopped in %s: the pattern takes too much time", path);
	else
		box_fail(&error, BOX_TOO_LARGE, "search fewer files at a time", "the search timed out in %s", path);
	return error;
}
