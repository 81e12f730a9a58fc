#include "box-mcp/serve/http/access.h"

#include "box-mcp/serve/options.h"
#include "common/base/file.h"
#include "common/base/token.h"
#include "common/serving/address.h"

#include <fcntl.h>
#include <stdio.h>

#define TOKEN_VARIABLE "BOX_MCP_TOKEN"
#define BEARER "Bearer "

enum {
	MIN_TOKEN = 16,
	MAX_TOKEN_FILE = 4096,
};

static char *token;
static bool token_is_new;

static bool parse_address(const char *text, char **host, int *port, GError **error)
{
	const char *colon = strrchr(text, ':');
	gint64 number;

	if (!colon || colon == text)
		*host = g_strdup("127.0.0.1");
	else if (*text == '[' && colon[-1] == ']')
		*host = g_strndup(text + 1, colon - text - 2);
	else
		*host = g_strndup(text, colon - text);
	if (!box_parse_int("the port of --http", colon ? colon + 1 : text, 0, G_MAXUINT16, &number, error))
		return false;
	*port = (int)number;
	return box_check_host(*host, error);
}

static bool set_token(const char *text, const char *source, GError **error)
{
	static const char bom[] = "\xef\xbb\xbf";
	size_t length = 0;

	token = g_strstrip(g_strdup(g_str_has_prefix(text, bom) ? text + strlen(bom) : text));
	while (g_ascii_isgraph(token[length]))
		length++;
	return (length >= MIN_TOKEN && !token[length]) ||
	       box_fail(error, BOX_BAD_CONFIG, "`openssl rand -hex 32` makes one",
			"the token in %s must have at least %d characters, all ASCII and none a space", source,
			MIN_TOKEN);
}

static bool choose_token(const char *host, const char *variable, GError **error)
{
	const char *path = serve_flags.token_file;

	if (serve_flags.no_token && path)
		return box_fail(error, BOX_USAGE, NULL, "--insecure-no-token contradicts --token-file");
	if (serve_flags.no_token)
		return box_is_loopback(host) ||
		       box_fail(error, BOX_USAGE, "leave out --insecure-no-token, or listen on 127.0.0.1",
				"will not listen on %s without a token: whoever reaches it could run commands", host);
	if (path) {
		g_autoptr(GString) text = box_read_at(AT_FDCWD, path, MAX_TOKEN_FILE);

		return text ? set_token(text->str, path, error)
			    : box_fail_errno(error, "cannot read the token from %s", path);
	}
	if (variable && *variable)
		return set_token(variable, "$" TOKEN_VARIABLE, error);
	token_is_new = true;
	token = box_token_new();
	return true;
}

bool access_start(char **host, int *port, GError **error)
{
	g_autofree char *variable = g_strdup(g_getenv(TOKEN_VARIABLE));

	g_unsetenv(TOKEN_VARIABLE); /* tools and servers must not inherit it */
	if (!serve_flags.http)
		return box_fail(error, BOX_USAGE, "run `box mcp serve --http PORT`", "no port was given");
	return parse_address(serve_flags.http, host, port, error) && choose_token(*host, variable, error);
}

void access_announce(const char *host, int port)
{
	g_autofree char *url = g_uri_join(G_URI_FLAGS_NONE, "http", NULL, host, port, "/mcp", NULL, NULL);

	fprintf(stderr, "box: serving MCP at %s%s%s\n", url, token_is_new ? " with the bearer token " : "",
		token_is_new ? token : "");
	if (!box_is_loopback(host))
		box_warn("HTTP is not encrypted: beyond a network that you trust, put a TLS proxy in front");
}

bool access_allows(const struct box_http *http)
{
	g_autofree char *given = box_http_header(http, "authorization");

	return !token || (given && g_ascii_strncasecmp(given, BEARER, strlen(BEARER)) == 0 &&
			  box_token_equal(token, g_strchug(given + strlen(BEARER))));
}
