#include "box-mcp/supervisor/supervisor.h"

#include "box-mcp/supervisor/clients.h"
#include "box-mcp/supervisor/lifecycle.h"
#include "box-mcp/supervisor/log.h"
#include "box-mcp/supervisor/requests.h"
#include "box-mcp/supervisor/state.h"
#include "common/base/acceptor.h"
#include "common/base/memory.h"
#include "common/client/keeper.h"
#include "common/client/socket-watch.h"
#include "common/settings/config.h"
#include "common/settings/layout.h"

#include <signal.h>
#include <unistd.h>

static void on_connection(int client, void *user G_GNUC_UNUSED)
{
	requests_serve(client);
}

static void on_socket_lost(void)
{
	lifecycle_stop("because its socket was removed from the runtime directory");
}

/* Relative paths are settled first, since it leaves the working directory of the client that started it. */
static bool detach(const char *config, GError **error)
{
	g_autofree char *runtime = box_runtime_path();
	sigset_t none;

	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	g_setenv("BOX_RUNTIME_DIR", runtime, TRUE);
	return box_config_load(*config ? config : NULL, error) &&
	       (chdir("/") == 0 || box_fail_errno(error, "cannot leave the working directory"));
}

int supervisor_main(char **arguments)
{
	box_memory_enable_trimming();
	supervisor.name = arguments[0];
	supervisor.socket_name = arguments[1];
	supervisor.tenant = *arguments[2] ? arguments[2] : NULL;
	detach(arguments[3], &supervisor.unready);

	struct box_acceptor acceptor = { .listener = BOX_KEEPER_LISTENER, .take = on_connection };

	box_acceptor_start(&acceptor);
	box_socket_watch_start(supervisor.socket_name, on_socket_lost);
	lifecycle_begin();
	requests_serve(BOX_KEEPER_FIRST_CLIENT);
	while (!supervisor.leaving || supervisor.state != SERVER_DOWN)
		g_main_context_iteration(NULL, TRUE);
	lifecycle_clear();
	log_close();

	/* The name is this process's for as long as it listens, so it is removed first. */
	box_socket_watch_stop();
	box_acceptor_stop(&acceptor);
	close(BOX_KEEPER_LISTENER);
	clients_dismiss();
	return EXIT_SUCCESS;
}
