#include "common/skills/github.h"

#include <glib.h>

#define PUBLIC_SERVER "https://github.com"
#define PUBLIC_API "https://api.github.com"

static char *from_environment(const char *variable, const char *fallback)
{
	const char *value = g_getenv(variable);

	if (!value || !*value)
		return g_strdup(fallback);
	return g_strndup(value, strlen(value) - g_str_has_suffix(value, "/"));
}

char *box_github_server(void)
{
	return from_environment("GITHUB_SERVER_URL", PUBLIC_SERVER);
}

char *box_github_api(void)
{
	g_autofree char *server = box_github_server();
	g_autofree char *enterprise = g_strconcat(server, "/api/v3", NULL);

	return from_environment("GITHUB_API_URL", g_str_equal(server, PUBLIC_SERVER) ? PUBLIC_API : enterprise);
}

bool box_github_server_owns_api(void)
{
	g_autofree char *server = box_github_server(), *api = box_github_api();

	return !g_str_equal(server, PUBLIC_SERVER) || g_str_equal(api, PUBLIC_API);
}
