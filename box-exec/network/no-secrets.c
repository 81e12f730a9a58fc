#include "box-exec/network/secrets.h"

bool secrets_load(const json_t *settings, json_t *greeting G_GNUC_UNUSED, GError **error)
{
	return json_array_size(json_object_get(settings, "secrets")) == 0 ||
	       box_fail(error, BOX_FAILED, "install box again", "box-exec-proxy cannot hold a secret");
}

bool secrets_concern(const struct box_endpoint *endpoint G_GNUC_UNUSED)
{
	return false;
}

void secrets_carry(const struct secret_route *route G_GNUC_UNUSED, int client_fd G_GNUC_UNUSED,
		   int server_fd G_GNUC_UNUSED, const GString *early G_GNUC_UNUSED)
{
}
