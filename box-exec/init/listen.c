#include "box-exec/init/listen.h"

#include "box-exec/network/contract.h"
#include "box-exec/network/listeners.h"

#include <sys/socket.h>
#include <sys/un.h>

bool listen_for_proxy(char *const *places)
{
	static const struct sockaddr_un address = { AF_UNIX, PROXY_DIRECTORY_INSIDE "/" PROXY_SOCKET };
	int keeper = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct listeners listeners;

	return keeper >= 0 && connect(keeper, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	       listeners_open(&listeners, places) && listeners_send(keeper, &listeners);
}
