/* The docker backend. The rest of this folder is the program that does its work. */
#include "box-exec/backends/provider/backend.h"
#include "box-exec/confine/proxy-listener.h"

static bool listen_for_proxy(struct sandbox *sandbox, struct listeners *listeners, GError **error)
{
	return listeners_from_init(sandbox, provider_listen, listeners, error);
}

const struct backend docker_backend = {
	.name = "docker",
	.listen_for_proxy = listen_for_proxy,
	PROVIDER_BACKEND("box-exec-docker"),
};
