#include "common/client/relay.h"

#include "common/base/json.h"
#include "common/settings/cli.h"
#include "common/spec/frame.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termios.h>

enum {
	/* A command whose reader has left may be about to exit with a status of its own. */
	CLOSED_STDOUT_GRACE_MS = 1000,
	/* Longer than the keeper waits between TERM and KILL. */
	STUCK_AFTER_TERM_SEC = 8,
};

/* Signal handlers need it, and a process has only one set of standard streams. */
static struct {
	struct box_relay *relay;
	struct box_job *job;
	json_t *reply;
	GError *error;
	bool server, finished, starting, broken[3];
	guint input_watch, stdout_watch;
	int wake;
	volatile sig_atomic_t caught[NSIG], ending_signal, raw;
	struct termios cooked;
} run;

void box_terminal_size(guint16 *rows, guint16 *columns)
{
	struct winsize size = { 0 };

	for (int fd = 0; fd <= STDERR_FILENO && !size.ws_row; fd++)
		ioctl(fd, TIOCGWINSZ, &size);
	*rows = size.ws_row ? size.ws_row : 24;
	*columns = size.ws_col ? size.ws_col : 80;
}

static void make_terminal_raw(void)
{
	if (tcgetattr(STDIN_FILENO, &run.cooked) < 0)
		return;
	struct termios raw = run.cooked;

	cfmakeraw(&raw);
	run.raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

static void restore_terminal(void)
{
	if (run.raw)
		tcsetattr(STDIN_FILENO, TCSANOW, &run.cooked);
	run.raw = false;
}

static bool is_ending(int number)
{
	return number == SIGTERM || number == SIGHUP || (number == SIGINT && run.server);
}

static void catch_signal(int number)
{
	int cause = errno;

	if (number == SIGALRM) {
		/* Stuck behind a reader that takes nothing. The keeper kills the command once we are gone. */
		restore_terminal();
		_exit(128 + run.ending_signal);
	}
	if (is_ending(number) && !run.ending_signal) {
		run.ending_signal = number;
		alarm(STUCK_AFTER_TERM_SEC);
	}
	run.caught[number] = true;
	eventfd_write(run.wake, 1);
	errno = cause;
}

static void forward_signal(int number)
{
	guint16 rows, columns;

	if (run.starting && number != SIGWINCH) {
		/* There is no command yet to take it. The keeper gives up once we are gone. */
		box_show_notice(NULL, "");
		restore_terminal();
		_exit(128 + number);
	} else if (number == SIGWINCH) {
		box_terminal_size(&rows, &columns);
		box_job_resize(run.job, rows, columns);
	} else if (is_ending(number)) {
		box_job_end(run.job, number);
	} else {
		box_job_signal(run.job, number);
	}
}

static void forward_caught_signals(void)
{
	for (int number = 1; number < NSIG; number++) {
		if (run.caught[number]) {
			run.caught[number] = false;
			forward_signal(number);
		}
	}
}

static gboolean on_wake(int fd, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	eventfd_t count;

	eventfd_read(fd, &count);
	forward_caught_signals();
	return G_SOURCE_CONTINUE;
}

/* Without SA_RESTART, so that a signal is forwarded even while a write is blocked. */
static void catch_signals(void)
{
	static const int forwarded[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM };
	struct sigaction action = { .sa_handler = catch_signal }, before;

	run.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	g_unix_fd_add(run.wake, G_IO_IN, on_wake, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(forwarded); i++)
		if (sigaction(forwarded[i], &action, &before) == 0 && forwarded[i] == SIGHUP &&
		    before.sa_handler == SIG_IGN)
			sigaction(SIGHUP, &before, NULL); /* nohup */
	if (run.relay->tty)
		sigaction(SIGWINCH, &action, NULL);
	else
		signal(SIGTTIN, SIG_IGN); /* in the background, what is typed is not for us */
}

void box_relay_send(const char *bytes, size_t length)
{
	if (run.input_watch && !box_job_write(run.job, bytes, length))
		g_clear_handle_id(&run.input_watch, g_source_remove);
}

void box_relay_end(void)
{
	box_job_end(run.job, SIGTERM);
}

static gboolean on_input(int fd, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	static char chunk[BOX_MAX_CHUNK];
	ssize_t got = read(fd, chunk, sizeof(chunk));

	if (got < 0 && (errno == EINTR || errno == EAGAIN))
		return G_SOURCE_CONTINUE;
	if (got > 0) {
		box_relay_send(chunk, got);
	} else {
		box_job_end_input(run.job);
		g_clear_handle_id(&run.input_watch, g_source_remove);
	}
	if (run.relay->input)
		run.relay->input(run.relay->user, chunk, MAX(got, 0));
	return G_SOURCE_CONTINUE;
}

static void watch_input(void *user G_GNUC_UNUSED)
{
	run.input_watch = g_unix_fd_add(STDIN_FILENO, G_IO_IN, on_input, NULL);
}

static void give_up_on_stdout(int cause)
{
	if (run.broken[STDOUT_FILENO])
		return;
	run.broken[STDOUT_FILENO] = true;
	run.relay->stdout_closed = cause == EPIPE;
	errno = cause;
	if (cause != EPIPE)
		box_fail_errno(&run.error, "cannot write to standard output");
	if (run.relay->attached)
		run.finished = true;
	else
		box_job_end(run.job, run.server ? SIGTERM : SIGKILL);
}

static gboolean on_grace_over(void *user G_GNUC_UNUSED)
{
	run.stdout_watch = 0;
	give_up_on_stdout(EPIPE);
	return G_SOURCE_REMOVE;
}

static gboolean on_stdout_closed(int fd G_GNUC_UNUSED, GIOCondition condition G_GNUC_UNUSED, void *user G_GNUC_UNUSED)
{
	run.stdout_watch = g_timeout_add(CLOSED_STDOUT_GRACE_MS, on_grace_over, NULL);
	return G_SOURCE_REMOVE;
}

/* Blocking here is the back-pressure: the keeper lets the command write on only as fast as we read. */
void box_relay_write(int stream, const char *bytes, size_t length)
{
	while (length > 0 && !run.broken[stream]) {
		ssize_t written = write(stream, bytes, length);

		if (written >= 0) {
			bytes += written;
			length -= written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ stream, POLLOUT, 0 }, 1, -1);
		} else if (errno != EINTR && stream == STDOUT_FILENO) {
			give_up_on_stdout(errno);
		} else if (errno != EINTR) {
			run.broken[stream] = true;
		}
		if (length > 0)
			forward_caught_signals();
	}
}

/* A chunk passes a smaller pipe in pieces, waiting for the reader after each. A size that the caller chose is kept. */
static void widen_usual_pipe(int stream, size_t length)
{
	if (length > BOX_USUAL_PIPE_SIZE && fcntl(stream, F_GETPIPE_SZ) == BOX_USUAL_PIPE_SIZE)
		fcntl(stream, F_SETPIPE_SZ, BOX_MAX_CHUNK);
}

static void on_output(void *user G_GNUC_UNUSED, int stream, const char *bytes, size_t length)
{
	if (run.relay->output) {
		run.relay->output(run.relay->user, stream, bytes, length);
	} else {
		widen_usual_pipe(stream, length);
		box_relay_write(stream, bytes, length);
	}
}

static void on_notice(void *user G_GNUC_UNUSED, const char *text)
{
	run.starting = *text != '\0';
	(run.relay->notice ? run.relay->notice : box_show_notice)(run.relay->user, text);
	/* Ctrl-C is to interrupt a slow start. */
	if (run.starting)
		restore_terminal();
	else if (run.relay->tty && !run.relay->no_input && !run.raw)
		make_terminal_raw();
}

static void on_finished(void *user G_GNUC_UNUSED, json_t *reply, const GError *error)
{
	run.finished = true;
	run.reply = json_incref(reply);
	if (error && !run.error)
		run.error = g_error_copy(error);
}

json_t *box_relay_run(const struct box_request *request, struct box_relay *relay, GError **error)
{
	static const struct box_job_handlers handlers = {
		.output = on_output,
		.notice = on_notice,
		.wants_input = watch_input,
		.finished = on_finished,
	};

	run.relay = relay;
	run.server = relay->server; /* a signal may come after `relay` has gone */
	run.job = box_job_start(request, &handlers, NULL, error);
	if (!run.job)
		return NULL;
	if (!relay->attached)
		catch_signals();
	if (relay->no_input)
		box_job_end_input(run.job);
	else
		watch_input(NULL);
	if (relay->tty && !relay->no_input)
		make_terminal_raw();
	run.stdout_watch = g_unix_fd_add(STDOUT_FILENO, G_IO_ERR | G_IO_HUP, on_stdout_closed, NULL);
	while (!run.finished)
		g_main_context_iteration(NULL, TRUE);
	restore_terminal();
	if (relay->output_ended)
		relay->output_ended(relay->user);
	g_clear_handle_id(&run.input_watch, g_source_remove);
	g_clear_handle_id(&run.stdout_watch, g_source_remove);
	g_clear_pointer(&run.job, box_job_free);
	if (!run.error)
		return run.reply ? g_steal_pointer(&run.reply) : json_object();
	g_clear_pointer(&run.reply, json_decref);
	g_propagate_error(error, g_steal_pointer(&run.error));
	return NULL;
}

int box_result_status(const json_t *result)
{
	if (g_strcmp0(box_json_string(result, "status"), "timed_out") == 0)
		return BOX_EXIT_TIMED_OUT;
	return (int)box_json_int(result, "exit_code");
}
