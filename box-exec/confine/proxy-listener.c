#include "box-exec/confine/proxy-listener.h"

#include "box-exec/confine/namespaces.h"
#include "box-exec/network/contract.h"
#include "common/base/file.h"
#include "common/settings/hosts.h"
#include "common/spec/secrets.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define ANY_ADDRESS "0.0.0.0"

enum {
	INIT_PATIENCE_MS = 30000,
	MOST_OWN_PLACES = 100, /* with more rules than this, they share a listener for each port */
};

static void add_place(GPtrArray *places, const char *address, int port)
{
	g_autofree char *place = g_strdup_printf("%s:%d", address, port);

	if (!g_ptr_array_find_with_equal_func(places, place, g_str_equal, NULL))
		g_ptr_array_add(places, g_steal_pointer(&place));
}

/* A listener on one address leaves its port free for a server on the sandbox's localhost. */
static void add_rule(GPtrArray *places, const struct box_host_rule *rule, bool shares)
{
	const struct box_endpoint *host = &rule->endpoint;
	char made_up[INET_ADDRSTRLEN];
	const char *address = host->is_address ? host->host : made_up;

	if (strchr(host->host, ':'))
		return;
	if (box_endpoint_is_loopback(host)) {
		if (host->port)
			add_place(places, host->is_address ? host->host : "127.0.0.1", host->port);
		return;
	}
	inet_ntop(AF_INET, &(struct in_addr){ htonl(proxy_made_up_address(host->host, 0)) }, made_up, sizeof(made_up));
	if (rule->wildcard || shares)
		address = ANY_ADDRESS;
	add_place(places, address, host->port ? host->port : 80);
	add_place(places, address, host->port ? host->port : 443);
}

/* Those for any address come first, since a port cannot have both kinds. */
static int compare_places(const void *one, const void *other)
{
	return g_str_has_prefix(*(char *const *)other, ANY_ADDRESS) -
	       g_str_has_prefix(*(char *const *)one, ANY_ADDRESS);
}

char **listeners_choose_places(const struct box_spec *spec)
{
	GPtrArray *places = g_ptr_array_new();
	g_auto(GStrv) rules = box_spec_hosts(spec);
	guint count = rules ? g_strv_length(rules) : 0;
	struct box_host_rule rule;

	for (const int *port = (const int[]){ 22, 80, 443, 0 }; spec->network_mode == BOX_NETWORK_PUBLIC && *port;
	     port++)
		add_place(places, ANY_ADDRESS, *port);
	for (guint i = 0; i < count; i++)
		if (box_host_rule_parse(rules[i], &rule, NULL))
			add_rule(places, &rule, count > MOST_OWN_PLACES);
	g_ptr_array_sort(places, compare_places);
	g_ptr_array_add(places, NULL);
	return (char **)g_ptr_array_free(places, FALSE);
}

/*
 * A socket stays in the network namespace where it was made, and the keeper could not come back from there. So a child
 * that shares its descriptors goes.
 */
static bool open_in_child(const struct namespaces *namespaces, char **places, struct listeners *shared)
{
	pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);
	int status;

	if (pid == 0)
		_exit(setns(namespaces->init, CLONE_NEWUSER | CLONE_NEWNET) == 0 && listeners_open(shared, places)
			      ? 0
			      : errno);
	if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid)
		return false;
	errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	return errno == 0;
}

bool listeners_from_namespace(struct sandbox *sandbox, struct listeners *listeners, GError **error)
{
	g_auto(GStrv) places = listeners_choose_places(sandbox->spec);
	struct listeners *shared =
		mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	bool opened = (shared != MAP_FAILED && open_in_child(sandbox->state, places, shared)) ||
		      box_fail_errno(error, "cannot listen on the sandbox's loopback");

	if (shared != MAP_FAILED) {
		*listeners = *shared;
		munmap(shared, sizeof(*shared));
	}
	return opened;
}

static bool await(int fd)
{
	errno = ETIMEDOUT;
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, INIT_PATIENCE_MS)) > 0;
}

/* No command has run yet, so the sender is box-init. */
static bool receive_from(int meeting, struct listeners *listeners)
{
	BOX_AUTO_FD int sender = await(meeting) ? accept4(meeting, NULL, NULL, SOCK_CLOEXEC) : -1;

	return sender >= 0 && await(sender) && listeners_receive(sender, listeners);
}

/* The scratch directory is what keeps other users out, and its path may be too long for a socket's. */
bool listeners_from_init(struct sandbox *sandbox, bool (*launch)(struct sandbox *, char **arguments, GError **),
			 struct listeners *listeners, GError **error)
{
	g_auto(GStrv) places = listeners_choose_places(sandbox->spec);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	BOX_AUTO_FD int meeting = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	g_snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" PROXY_DIRECTORY "/" PROXY_SOCKET,
		   sandbox->scratch);
	if (meeting < 0 || bind(meeting, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    chmod(address.sun_path, 0666) < 0 || listen(meeting, 1) < 0)
		return box_fail_errno(error, "cannot make the proxy's socket in %s", sandbox->scratch_path);
	bool received = launch(sandbox, places, error) &&
			(receive_from(meeting, listeners) ||
			 box_fail_errno(error, "cannot get the proxy's listeners from the container"));

	unlink(address.sun_path);
	return received;
}
