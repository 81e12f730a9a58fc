#include "box-exec/backends/kubernetes/api/client.h"

#include "box-exec/backends/kubernetes/api/exchange.h"
#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/json.h"

#include <stdatomic.h>

#define ONLY_METADATA "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

enum {
	FEW_TRIES = 3,
	CONNECT_PATIENCE_SEC = 10,
	WARM_UP_SEC = 15,
	LONGEST_REPLY = 8 << 20,
	LONGEST_QUOTE = 2000,
	LONGEST_NAMESPACE = 63,
};

static struct {
	json_t *config;
	char *namespace;
	struct endpoint endpoint;
	int cancel;
	atomic_bool has_answered;
	_Atomic gint64 warm_at;
} cluster = { .cancel = -1 };

bool kube_open(const char *context, const char *namespace, int cancel, GError **error)
{
	cluster.cancel = cancel;
	cluster.config = kubeconfig_load(provider.spec, context && *context ? context : NULL, error);
	if (!cluster.config)
		return false;
	cluster.namespace =
		g_strdup(namespace && *namespace ? namespace : box_json_string(cluster.config, "namespace"));
	size_t length = strspn(cluster.namespace, G_CSET_a_2_z G_CSET_DIGITS "-");

	if (!length || length > LONGEST_NAMESPACE || cluster.namespace[length])
		return box_fail(error, BOX_BAD_CONFIG, "use up to 63 lower-case letters, digits and hyphens",
				"\"%s\" cannot be the name of a namespace", cluster.namespace);
	if (!endpoint_init(&cluster.endpoint, json_object_get(cluster.config, "cluster"), error))
		return false;
	/* Like kubectl, which sends no credentials in the clear: such a server is a `kubectl proxy`. */
	if (!cluster.endpoint.encrypted)
		json_object_del(cluster.config, "user");
	return true;
}

void kube_close(void)
{
	box_fetch_disconnect();
	credentials_forget();
	endpoint_clear(&cluster.endpoint);
	json_decref(g_steal_pointer(&cluster.config));
	g_clear_pointer(&cluster.namespace, g_free);
}

const char *kube_namespace(void)
{
	return cluster.namespace;
}

const char *kube_server(void)
{
	return cluster.endpoint.shown;
}

char *kube_path(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *rest = g_strdup_vprintf(format, arguments);

	va_end(arguments);
	return g_strdup_printf("/api/v1/namespaces/%s/%s", cluster.namespace, rest);
}

int exchange_cancel_fd(void)
{
	return cluster.cancel;
}

void exchange_note_outage(void)
{
	cluster.warm_at = g_get_monotonic_time() + (gint64)WARM_UP_SEC * G_USEC_PER_SEC;
}

static void configure(CURL *curl, void *user)
{
	const struct exchange *exchange = user;

	endpoint_configure(exchange->endpoint, &exchange->credentials, curl);
}

static bool try_once(struct exchange *exchange, gint64 deadline, struct box_fetch_reply *reply, GError **error)
{
	const struct kube_request *request = exchange->request;
	g_autofree char *url = g_strconcat(cluster.endpoint.url, request->path, NULL);
	g_autofree char *body = request->body ? box_json_dump(request->body) : NULL;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	const char *type = g_strcmp0(request->method, "PATCH") == 0 ? "application/strategic-merge-patch+json"
								    : "application/json";

	g_strv_builder_add_many(
		builder, cluster.endpoint.host_header,
		request->brief ? "Accept: " ONLY_METADATA ", application/json" : "Accept: application/json, */*", NULL);
	g_strv_builder_addv(builder, (const char **)exchange->credentials.headers);
	g_auto(GStrv) headers = g_strv_builder_end(builder);
	struct box_fetch fetch = {
		.method = request->method,
		.url = url,
		.headers = (const char *const *)headers,
		.content_type = body ? type : NULL,
		.body = body,
		.body_length = body ? strlen(body) : 0,
		.max_reply = LONGEST_REPLY,
		.connect_sec = CONNECT_PATIENCE_SEC,
		.total_sec = MAX(deadline - g_get_monotonic_time(), 0) / G_USEC_PER_SEC + 1,
		.cancel = &exchange->cancel,
		.configure = configure,
		.user = exchange,
	};

	return exchange->send ? exchange->send(exchange, &fetch, reply, error) : box_fetch(&fetch, reply, error);
}

static bool is_misconfigured(CURLcode code)
{
	return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CERTPROBLEM ||
	       code == CURLE_SSL_CACERT_BADFILE || code == CURLE_URL_MALFORMAT;
}

/* `status` is 0 if there was no answer. */
static bool is_worth_retrying(long status, CURLcode code, int failures)
{
	if (!status)
		return !is_misconfigured(code) && code != CURLE_WRITE_ERROR &&
		       (cluster.has_answered || (failures < FEW_TRIES && code != CURLE_OPERATION_TIMEDOUT));
	/* A server that has just started refuses everybody, until it has read its accounts and roles. */
	if (status == 401 || status == 403)
		return g_get_monotonic_time() < cluster.warm_at;
	/* A 500 is also how a webhook or a kubelet says no. */
	return status == 429 || status > 501 || (status == 500 && failures < FEW_TRIES);
}

static bool explain_refusal(const struct exchange *exchange, const struct box_fetch_reply *reply, GError **error)
{
	json_auto_t *body = json_loadb(reply->body->str, reply->body->len, JSON_DISABLE_EOF_CHECK, NULL);
	g_autoptr(GString) words = g_string_new(box_json_string(body, "message") ?: reply->body->str);
	const char *token = exchange->credentials.token;
	long status = reply->status;

	if (token && *token) /* a proxy's error page may repeat the request */
		g_string_replace(words, token, "[token]", 0);
	g_autofree char *text = g_strstrip(g_utf8_make_valid(words->str, MIN((gssize)words->len, LONGEST_QUOTE)));

	if (status == 401)
		return box_fail(error, BOX_PERMISSION_DENIED, "log in to the cluster again, or renew the kubeconfig",
				"the cluster at %s does not accept box's credentials (HTTP 401)", kube_server());
	return box_fail(error,
			status == 403                    ? BOX_PERMISSION_DENIED
			: status == 404                  ? BOX_NOT_FOUND
			: status == 400 || status == 422 ? BOX_BAD_ARGUMENT
			: status == 429                  ? BOX_RATE_LIMITED
							 : BOX_BACKEND_UNAVAILABLE,
			NULL, "%s (HTTP %ld)", *text ? text : "the cluster refused", status);
}

static bool explain_silence(const struct exchange *exchange, CURLcode code, const GError *cause, GError **error)
{
	if (!box_fetch_pause(exchange->cancel, 0))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, NULL, "the request to the cluster was cancelled");
	/* libcurl's own words about a proxy may hold its password. */
	return box_fail(error, BOX_BACKEND_UNAVAILABLE,
			is_misconfigured(code) ? "check the certificates in the kubeconfig"
					       : "check that `kubectl version` reaches it",
			"cannot reach the cluster at %s: %s", kube_server(),
			strchr(cluster.endpoint.proxy, '@') ? curl_easy_strerror(code) : cause->message);
}

static bool keep_trying(struct exchange *exchange, struct box_fetch_reply *reply, GError **error)
{
	struct kube_request *request = exchange->request;
	gint64 deadline =
		g_get_monotonic_time() + (gint64)(request->patience_sec ?: KUBE_PATIENCE_SEC) * G_USEC_PER_SEC;
	bool renewed = false;

	exchange->endpoint = &cluster.endpoint;
	request->status = 0;
	request->doubtful = false;
	for (int tries = 1;; tries++) {
		g_autoptr(GError) cause = NULL;

		credentials_clear(&exchange->credentials);
		if (!credentials_get(cluster.config, cluster.endpoint.authority, exchange->cancel,
				     &exchange->credentials, error))
			return false;
		long status = request->status = try_once(exchange, deadline, reply, &cause) ? reply->status : 0;

		if (status)
			cluster.has_answered = true;
		else if (cluster.has_answered && reply->code != CURLE_ABORTED_BY_CALLBACK && !exchange->final)
			exchange_note_outage();
		if (status == 101 || status / 100 == 2)
			return true;
		request->doubtful |= status ? status >= 500 : reply->code != CURLE_COULDNT_CONNECT;
		if (status == 401 && !renewed) {
			credentials_refused(&exchange->credentials);
			renewed = true;
		} else if (exchange->final || !is_worth_retrying(status, reply->code, tries) ||
			   !box_fetch_back_off(tries, CLAMP(reply->retry_after, 0, 3600) * 1000, deadline,
					       exchange->cancel)) {
			return status ? explain_refusal(exchange, reply, error)
				      : explain_silence(exchange, reply->code, cause, error);
		}
	}
}

bool exchange_run(struct exchange *exchange, struct box_fetch_reply *reply, GError **error)
{
	bool succeeded = keep_trying(exchange, reply, error);

	credentials_clear(&exchange->credentials);
	return succeeded;
}

json_t *kube_call(struct kube_request *request, GError **error)
{
	struct exchange exchange = { request, .cancel = request->cleans_up ? -1 : cluster.cancel };
	g_auto(BoxFetchReply) reply = { 0 };

	if (!exchange_run(&exchange, &reply, error))
		return NULL;
	return json_loadb(reply.body->str, reply.body->len, 0, NULL)
		       ?: box_json_bytes(reply.body->str, reply.body->len);
}
