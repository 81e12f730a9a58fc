#include "box-exec/network/upstream.h"

#include <arpa/inet.h>

static struct upstream for_requests, for_tunnels;
static char **exceptions;

/* The name of the first that is set, or NULL. */
static const char *first_set(const char *const *names)
{
	while (*names && !(g_getenv(*names) && *g_getenv(*names)))
		names++;
	return *names;
}

static char *authorization(GUri *uri)
{
	if (!g_uri_get_user(uri))
		return g_strdup("");
	g_autofree char *secret = g_strconcat(g_uri_get_user(uri), ":", g_uri_get_password(uri), NULL);
	g_autofree char *encoded = g_base64_encode((const guchar *)secret, strlen(secret));

	return g_strdup_printf("Proxy-Authorization: Basic %s\r\n", encoded);
}

/* The value is never shown, since it may hold a password. */
static bool load(struct upstream *upstream, const char *lower, const char *upper, GError **error)
{
	const char *name = first_set((const char *[]){ lower, upper, "all_proxy", "ALL_PROXY", NULL });

	if (!name)
		return true;
	g_autofree char *url = g_strconcat(strstr(g_getenv(name), "://") ? "" : "http://", g_getenv(name), NULL);
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_HAS_PASSWORD, NULL);
	const char *host = uri ? g_uri_get_host(uri) : NULL;

	if (!host || !g_str_equal(g_uri_get_scheme(uri), "http") ||
	    !box_endpoint_set(&upstream->endpoint, host, strlen(host),
			      g_uri_get_port(uri) > 0 ? g_uri_get_port(uri) : 80))
		return box_fail(error, BOX_BAD_CONFIG,
				"set it to http://[USER:PASSWORD@]HOST:PORT, unset it, or give --network on",
				"box cannot use the host's proxy: $%s is not an http:// URL", name);
	upstream->authorization = authorization(uri);
	return true;
}

bool upstream_load(GError **error)
{
	const char *name = first_set((const char *[]){ "no_proxy", "NO_PROXY", NULL });

	exceptions = g_strsplit_set(name ? g_getenv(name) : "", ", ", -1);
	return load(&for_requests, "http_proxy", "HTTP_PROXY", error) &&
	       load(&for_tunnels, "https_proxy", "HTTPS_PROXY", error);
}

static bool range_covers(const char *range, const char *host)
{
	const char *slash = strchr(range, '/');
	g_autofree char *text = g_strndup(range, slash - range);
	bool is_v6 = strchr(text, ':');
	guint8 first[sizeof(struct in6_addr)], address[sizeof(first)];
	guint64 bits;

	if (inet_pton(is_v6 ? AF_INET6 : AF_INET, text, first) != 1 ||
	    inet_pton(is_v6 ? AF_INET6 : AF_INET, host, address) != 1 ||
	    !g_ascii_string_to_unsigned(slash + 1, 10, 0, is_v6 ? 128 : 32, &bits, NULL))
		return false;
	for (guint64 bit = 0; bit < bits; bit++)
		if ((first[bit / 8] ^ address[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

/* Unlike a rule of box's, a name here stands for those beneath it too, and for every port. */
static bool exception_covers(const char *exception, const struct box_endpoint *endpoint)
{
	struct box_host_rule rule;

	if (g_str_equal(exception, "*"))
		return true;
	if (strchr(exception, '/'))
		return range_covers(exception, endpoint->host);
	if (!box_host_rule_parse(exception + (*exception == '.'), &rule, NULL) ||
	    (rule.endpoint.port && rule.endpoint.port != endpoint->port))
		return false;
	g_autofree char *suffix = g_strconcat(".", rule.endpoint.host, NULL);

	return g_str_equal(endpoint->host, rule.endpoint.host) || g_str_has_suffix(endpoint->host, suffix);
}

const struct upstream *upstream_for(const struct box_endpoint *endpoint, bool is_tunnel)
{
	const struct upstream *upstream = is_tunnel ? &for_tunnels : &for_requests;

	/* A proxy on another machine would connect to its own localhost. */
	if (box_endpoint_is_loopback(endpoint) && !box_endpoint_is_loopback(&upstream->endpoint))
		return NULL;
	for (char **exception = exceptions; *exception; exception++)
		if (exception_covers(*exception, endpoint))
			return NULL;
	return upstream->authorization ? upstream : NULL;
}
