/* The docker backend. The rest of this folder is the program that does its work. */
#include "box-exec/backends/provider/backend.h"
#include "box-exec/confine/proxy-listener.h"

const struct backend docker_backend = {
	.name = "docker",
	.listen_for_proxy = listener_in_directory,
	PROVIDER_BACKEND("box-exec-docker"),
};
