#include "box-image/pull/transport.h"

#include "common/base/file.h"

#include <arpa/inet.h>
#include <fcntl.h>

enum {
	MAX_REDIRECTS = 10,
	LONGEST_REPLY = 4 << 20, /* what registries take for a manifest */
	LONGEST_PEM = 16 << 20,
	CONNECT_SEC = 15,
	STALL_SEC = 30,
	RECEIVE_BYTES = 256 << 10,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

/* libcurl's own reading of a URL, so that what is checked is where it connects. "" if that cannot be read. */
static char *url_part(const char *url, CURLUPart which)
{
	g_autoptr(CURLU) parsed = curl_url();
	char *part = NULL;

	if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
		curl_url_get(parsed, which, &part, CURLU_DEFAULT_PORT);
	char *copy = g_ascii_strdown(part ?: "", -1);

	curl_free(part);
	return copy;
}

static char *origin_of(const char *url)
{
	g_autofree char *scheme = url_part(url, CURLUPART_SCHEME), *host = url_part(url, CURLUPART_HOST);
	g_autofree char *port = url_part(url, CURLUPART_PORT);

	return g_strconcat(scheme, "://", host, ":", port, NULL);
}

static bool is_loopback(const char *url)
{
	g_autofree char *host = url_part(url, CURLUPART_HOST);
	unsigned char address[sizeof(struct in_addr)];

	return g_str_equal(host, "localhost") || g_str_equal(host, "[::1]") ||
	       (inet_pton(AF_INET, host, address) == 1 && address[0] == IN_LOOPBACKNET);
}

static bool add_pem(GString *pem, const char *path, GError **error)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, LONGEST_PEM);

	if (!text)
		return box_fail_errno(error, "cannot read %s", path);
	g_string_append_printf(pem, "%s\n", text->str);
	return true;
}

static bool read_certs_d(struct transport *transport, const char *parent, const char *tool, const char *host,
			 GError **error)
{
	g_autofree char *path = g_build_filename(parent, tool, "certs.d", host, NULL);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		g_autofree char *file = g_build_filename(path, name, NULL);

		if (g_str_has_suffix(name, ".crt") && !add_pem(transport->authorities, file, error))
			return false;
		if (!g_str_has_suffix(name, ".cert") || transport->identity->len > 0)
			continue;
		g_autofree char *key = g_strdup_printf("%.*skey", (int)(strlen(file) - strlen("cert")), file);

		if (!add_pem(transport->identity, file, error) || !add_pem(transport->identity, key, error))
			return false;
	}
	return true;
}

bool transport_init(struct transport *transport, const char *host, int cancel, GError **error)
{
	g_autofree char *url = g_strconcat("https://", host, NULL);
	const char *bundle = g_getenv("CURL_CA_BUNDLE") ?: g_getenv("SSL_CERT_FILE");

	*transport = (struct transport){ is_loopback(url), g_string_new(NULL), g_string_new(NULL), cancel };
	return (!bundle || !*bundle || add_pem(transport->authorities, bundle, error)) &&
	       read_certs_d(transport, g_get_user_config_dir(), "containers", host, error) &&
	       read_certs_d(transport, g_get_user_config_dir(), "docker", host, error) &&
	       read_certs_d(transport, "/etc", "containers", host, error) &&
	       read_certs_d(transport, "/etc", "docker", host, error);
}

void transport_clear(struct transport *transport)
{
	g_string_free(transport->authorities, TRUE);
	g_string_free(transport->identity, TRUE);
}

struct hop {
	const struct transport *transport;
	const struct request *request;
	const char *url;
};

static void set_pem(CURL *curl, CURLoption option, const GString *pem)
{
	struct curl_blob blob = { pem->str, pem->len, CURL_BLOB_NOCOPY };

	if (pem->len > 0)
		curl_easy_setopt(curl, option, &blob);
}

static void configure(CURL *curl, void *user)
{
	const struct hop *hop = user;

	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
	/* A proxy's loopback is not ours, and it would see a login that is sent over plain HTTP. */
	if (is_loopback(hop->url))
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
	/* These take the place of the system's bundle, but its directory of authorities is still searched. */
	set_pem(curl, CURLOPT_CAINFO_BLOB, hop->transport->authorities);
	if (hop->request->left_origin)
		return;
	set_pem(curl, CURLOPT_SSLCERT_BLOB, hop->transport->identity);
	set_pem(curl, CURLOPT_SSLKEY_BLOB, hop->transport->identity);
}

static bool pass_on(void *user, const void *bytes, size_t length, GError **error)
{
	const struct request *request = ((const struct hop *)user)->request;

	return request->sink(request->user, bytes, length, error);
}

/* Messages name only the origin, since the rest of a URL may be a signature. */
static bool send_once(struct hop *hop, const char *origin, struct box_fetch_reply *reply, GError **error)
{
	const struct request *request = hop->request;
	bool authorized = request->authorization && !request->left_origin;
	g_autofree char *login = authorized ? g_strconcat("Authorization: ", request->authorization, NULL) : NULL;
	struct box_fetch fetch = {
		.url = hop->url,
		.headers = (const char *[]){ request->header ?: "Accept: */*", login, NULL },
		.body = request->form,
		.body_length = request->form ? strlen(request->form) : 0,
		.sink = request->sink ? pass_on : NULL,
		.max_reply = LONGEST_REPLY,
		.connect_sec = CONNECT_SEC,
		.stall_sec = STALL_SEC,
		.cancel = &hop->transport->cancel,
		.configure = configure,
		.user = hop,
	};

	if (!g_str_has_prefix(origin, "https://") &&
	    !(g_str_has_prefix(origin, "http://") && hop->transport->on_loopback && is_loopback(hop->url)))
		return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "the registry leads away from https, to %s", origin);
	if (login && strpbrk(login, "\r\n"))
		return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "the token for %s has a line break", origin);
	if (box_fetch(&fetch, reply, error))
		return true;
	if (reply->body->len > LONGEST_REPLY) {
		g_clear_error(error);
		return box_fail(error, BOX_TOO_LARGE, NULL, "the answer of %s is over %d MiB", origin,
				LONGEST_REPLY >> 20);
	}
	if (reply->code == CURLE_WRITE_ERROR)
		return false;
	g_prefix_error(error, "%s: ", origin);
	return box_refine(
		error, BOX_DOWNLOAD_FAILED,
		reply->code == CURLE_PEER_FAILED_VERIFICATION
			? "to trust a private authority, put it in ~/.config/containers/certs.d/REGISTRY/ca.crt"
			: "check the name, the network and https_proxy, or set box.images.mirrors");
}

bool transport_send(const struct transport *transport, struct request *request, struct box_fetch_reply *reply,
		    GError **error)
{
	g_autofree char *url = g_strdup(request->url), *first = origin_of(url);

	request->left_origin = false;
	for (int step = 0; step <= MAX_REDIRECTS; step++) {
		g_autofree char *origin = origin_of(url);

		box_fetch_reply_clear(reply);
		request->left_origin |= !g_str_equal(origin, first);
		if (!send_once(&(struct hop){ transport, request, url }, origin, reply, error))
			return false;
		if (!reply->redirect || request->form)
			return true;
		g_free(url);
		url = g_steal_pointer(&reply->redirect);
	}
	return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "more than %d redirects", MAX_REDIRECTS);
}

bool transport_may_pass(const struct box_fetch_reply *reply)
{
	switch (reply->code) {
	case CURLE_OK:
		return reply->status == 408 || reply->status == 429 || reply->status == 500 ||
		       (reply->status >= 502 && reply->status <= 504);
	case CURLE_COULDNT_CONNECT:
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_SSL_CONNECT_ERROR:
	case CURLE_PARTIAL_FILE:
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_HTTP2:
	case CURLE_HTTP2_STREAM:
		return true;
	default:
		return false;
	}
}
