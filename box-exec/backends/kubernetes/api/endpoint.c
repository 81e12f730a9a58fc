#include "box-exec/backends/kubernetes/api/endpoint.h"

#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "common/base/spawn.h"

#include <arpa/inet.h>

enum {
	KEEPALIVE_IDLE_SEC = 30,
	KEEPALIVE_INTERVAL_SEC = 5,
};

static GUri *parse_url(const char *text, const char *usual_scheme)
{
	g_autofree char *whole = strstr(text, "://") ? g_strdup(text) : g_strconcat(usual_scheme, "://", text, NULL);
	g_autoptr(GUri) url = strpbrk(whole, " \t\r\n") ? NULL : g_uri_parse(whole, G_URI_FLAGS_ENCODED, NULL);

	return url && g_uri_get_host(url) && *g_uri_get_host(url) ? g_steal_pointer(&url) : NULL;
}

static bool is_loopback(const char *host)
{
	struct in_addr address;

	return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
	       (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

/* As Go chooses one: ALL_PROXY means nothing, and loopback is reached directly. libcurl applies NO_PROXY. */
static bool choose_proxy(struct endpoint *endpoint, const char *named, const char *host, GError **error)
{
	static const char *const schemes[] = { "http", "https", "socks5", "socks5h", NULL };
	const char *usual = endpoint->encrypted ? box_getenv("HTTPS_PROXY") ?: box_getenv("https_proxy")
						: box_getenv("HTTP_PROXY") ?: box_getenv("http_proxy");
	const char *text = named ?: is_loopback(host) ? NULL : usual;
	g_autoptr(GUri) url = text ? parse_url(text, "http") : NULL;

	if (text && (!url || !g_strv_contains(schemes, g_uri_get_scheme(url))))
		return box_fail(error, BOX_BAD_CONFIG, NULL, "%s is not an http, https or socks5 URL",
				named ? "the kubeconfig's proxy-url" : "the proxy in the environment");
	const char *scheme = url ? g_uri_get_scheme(url) : "";

	/* Go leaves names to a SOCKS proxy. */
	endpoint->proxy =
		url ? g_uri_join(G_URI_FLAGS_ENCODED, g_str_equal(scheme, "socks5") ? "socks5h" : scheme,
				 g_uri_get_userinfo(url), g_uri_get_host(url), g_uri_get_port(url), "", NULL, NULL)
		    : g_strdup("");
	endpoint->proxy_is_named = named;
	return true;
}

static void set_addresses(struct endpoint *endpoint, GUri *server, const char *certified_name)
{
	const char *scheme = g_uri_get_scheme(server), *host = g_uri_get_host(server);
	int port = g_uri_get_port(server);
	g_autofree char *origin = g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, host, port, "", NULL, NULL);
	g_autofree char *detour = g_strdup_printf(strchr(host, ':') ? "::[%s]:" : "::%s:", host);

	endpoint->prefix = g_strdup(g_uri_get_path(server));
	for (size_t end = strlen(endpoint->prefix); end && endpoint->prefix[end - 1] == '/'; end--)
		endpoint->prefix[end - 1] = '\0';
	endpoint->shown = g_strconcat(origin, endpoint->prefix, NULL);
	endpoint->host_header = g_strconcat("Host: ", origin + strlen(scheme) + strlen("://"), NULL);
	endpoint->url = g_uri_join(G_URI_FLAGS_ENCODED, scheme, NULL, certified_name ?: host, port, endpoint->prefix,
				   NULL, NULL);
	endpoint->detour = certified_name ? curl_slist_append(NULL, detour) : NULL;
}

bool endpoint_init(struct endpoint *endpoint, const json_t *cluster, GError **error)
{
	g_autoptr(GUri) server = parse_url(kubeconfig_text(cluster, "server") ?: "", "https");

	endpoint->encrypted = server && g_str_equal(g_uri_get_scheme(server), "https");
	if (!server || (!endpoint->encrypted && !g_str_equal(g_uri_get_scheme(server), "http")))
		return box_fail(error, BOX_BAD_CONFIG, NULL,
				"the kubeconfig's cluster has no https URL as its `server`");
	set_addresses(endpoint, server, kubeconfig_text(cluster, "tls-server-name"));
	endpoint->unverified = kubeconfig_flag(cluster, "insecure-skip-tls-verify");
	if (!kubeconfig_pem(cluster, "certificate-authority", &endpoint->authority, error))
		return false;
	if (endpoint->unverified && endpoint->authority)
		return box_fail(
			error, BOX_BAD_CONFIG, "remove insecure-skip-tls-verify",
			"the kubeconfig's cluster has both a certificate authority and insecure-skip-tls-verify");
	return choose_proxy(endpoint, kubeconfig_text(cluster, "proxy-url"), g_uri_get_host(server), error);
}

void endpoint_clear(struct endpoint *endpoint)
{
	g_free(endpoint->shown);
	g_free(endpoint->url);
	g_free(endpoint->prefix);
	g_free(endpoint->host_header);
	g_free(endpoint->authority);
	g_free(endpoint->proxy);
	curl_slist_free_all(endpoint->detour);
	*endpoint = (struct endpoint){ 0 };
}

static void set_pem(CURL *curl, CURLoption option, char *pem)
{
	if (pem)
		curl_easy_setopt(curl, option, (&(struct curl_blob){ pem, strlen(pem), CURL_BLOB_COPY }));
}

void endpoint_configure(const struct endpoint *endpoint, const struct credentials *credentials, CURL *curl)
{
	/* A cluster's own authority is the only one that may vouch for it. */
	if (endpoint->authority || endpoint->unverified) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
	set_pem(curl, CURLOPT_CAINFO_BLOB, endpoint->authority);
	set_pem(curl, CURLOPT_SSLCERT_BLOB, credentials->certificate);
	set_pem(curl, CURLOPT_SSLKEY_BLOB, credentials->key);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, endpoint->unverified ? 0L : 1L);
	curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, endpoint->unverified ? 0L : 2L);
	curl_easy_setopt(curl, CURLOPT_CONNECT_TO, endpoint->detour);
	curl_easy_setopt(curl, CURLOPT_PROXY, endpoint->proxy);
	curl_easy_setopt(curl, CURLOPT_NOPROXY, endpoint->proxy_is_named ? "" : NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_SEC);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_SEC);
}
