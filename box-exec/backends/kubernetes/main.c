/* box-exec-kubernetes: the life of one pod, from its creation to its deletion. */
#include "box-exec/backends/provider/serve.h"

static bool start(GError **error)
{
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, "use another backend", "this build cannot start a pod");
}

int main(void)
{
	static const struct provider_operations operations = { .start = start };

	if (!provider_begin("box-exec-kubernetes"))
		return 2;
	while (provider_serve(&operations))
		;
	provider_end();
	return 0;
}
