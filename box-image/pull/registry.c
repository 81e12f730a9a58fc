#include "box-image/pull/registry.h"

#include "box-image/pull/token.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/credentials.h"
#include "common/images/reference.h"

#include <poll.h>
#include <sys/eventfd.h>

#define ACCEPT \
	"Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json, " \
	"application/vnd.docker.distribution.manifest.v2+json"

enum {
	MAX_TRIES = 5, /* in a row that bring nothing new */
	FIRST_PAUSE_USEC = 250000,
	MAX_RETRY_AFTER_SEC = 60,
};

/* One thing to get, over as many requests as that takes. */
struct transfer {
	const char *url, *accept;
	registry_sink *sink;
	void *user;
	gint64 offset;
	bool begun; /* the current reply's body */
	struct box_fetch_reply *reply;
};

/* A certificate that is not trusted is no reason to go on without TLS. */
static bool speaks_plain_http(const struct registry *registry)
{
	g_autofree char *url = g_strdup_printf("https://%s/v2/", registry->host);
	g_auto(BoxFetchReply) reply = { 0 };

	if (!registry->transport.on_loopback ||
	    transport_send(&registry->transport, &(struct request){ .url = url }, &reply, NULL))
		return false;
	return reply.code == CURLE_SSL_CONNECT_ERROR || reply.code == CURLE_COULDNT_CONNECT;
}

struct registry *registry_open(const char *host, const char *repository, GError **error)
{
	g_autoptr(Registry) registry = g_new0(struct registry, 1);

	registry->host = g_strdup(host);
	registry->repository = g_strdup(repository);
	g_mutex_init(&registry->mutex);
	if (!transport_init(&registry->transport, host, eventfd(0, EFD_CLOEXEC), error))
		return NULL;
	registry->url = g_strdup_printf("%s://%s/v2/%s/", speaks_plain_http(registry) ? "http" : "https",
					g_str_equal(host, BOX_DOCKER_HUB) ? "registry-1.docker.io" : host, repository);
	return g_steal_pointer(&registry);
}

void registry_close(struct registry *registry)
{
	box_fetch_disconnect();
	box_close_fd(&registry->transport.cancel);
	transport_clear(&registry->transport);
	g_mutex_clear(&registry->mutex);
	g_clear_error(&registry->login_failure);
	json_decref(registry->login);
	g_free(registry->authorization);
	g_free(registry->url);
	g_free(registry->repository);
	g_free(registry->host);
	g_free(registry);
}

void registry_cancel(struct registry *registry)
{
	eventfd_write(registry->transport.cancel, 1);
}

bool registry_pause(struct registry *registry, gint64 microseconds, GError **error)
{
	struct pollfd cancel = { registry->transport.cancel, POLLIN, 0 };

	return poll(&cancel, 1, (int)(MAX(microseconds, 0) / G_TIME_SPAN_MILLISECOND)) <= 0 ||
	       box_fail(error, BOX_FAILED, NULL, "the pull was given up");
}

static bool receive(void *user, const void *bytes, size_t length, GError **error)
{
	struct transfer *transfer = user;

	if (!transfer->begun && transfer->reply->status == 206) {
		g_autofree char *start = g_strdup_printf("bytes %" G_GINT64_FORMAT "-", transfer->offset);

		if (!g_str_has_prefix(g_hash_table_lookup(transfer->reply->headers, "content-range") ?: "", start))
			return box_fail(error, BOX_DOWNLOAD_FAILED, NULL,
					"the registry sent a part that was not asked for");
	} else if (!transfer->begun) {
		transfer->offset = 0;
	}
	transfer->begun = true;
	transfer->offset += (gint64)length;
	return transfer->sink(transfer->user, transfer->offset - (gint64)length, bytes, length, error);
}

/* Leaves in *fresh what to try in place of `stale`, which another thread may have replaced already. */
static bool log_in(struct registry *registry, const char *stale, struct box_fetch_reply *reply, char **fresh,
		   GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->mutex);

	if (g_strcmp0(stale, registry->authorization) != 0) {
		*fresh = g_strdup(registry->authorization);
		return true;
	}
	if (!registry->login_sought)
		registry->login = box_credentials_find(registry->host, registry->repository, &registry->login_failure);
	registry->login_sought = true;
	if (!token_obtain(&registry->transport, registry->login, registry->repository, reply, fresh, error))
		return false;
	g_free(registry->authorization);
	registry->authorization = g_strdup(*fresh);
	return true;
}

static bool send_authorized(struct registry *registry, struct transfer *transfer, GError **error)
{
	g_mutex_lock(&registry->mutex);
	g_autofree char *known = g_strdup(registry->authorization), *fresh = NULL;
	gint64 wait = registry->not_before - g_get_monotonic_time();
	g_mutex_unlock(&registry->mutex);
	g_autofree char *range = g_strdup_printf("Range: bytes=%" G_GINT64_FORMAT "-", transfer->offset);
	struct request request = { transfer->url, known, transfer->offset ? range : transfer->accept,
				   .sink = transfer->sink ? receive : NULL, .user = transfer };

	transfer->begun = false;
	box_fetch_reply_clear(transfer->reply);
	if (!registry_pause(registry, wait, error) ||
	    !transport_send(&registry->transport, &request, transfer->reply, error))
		return false;
	/* A host that a redirect led to does not get to say where the login goes. */
	if (transfer->reply->status != 401 || request.left_origin)
		return true;
	if (!log_in(registry, known, transfer->reply, &fresh, error))
		return false;
	request.authorization = fresh;
	return !fresh || transport_send(&registry->transport, &request, transfer->reply, error);
}

static bool refuse_access(struct registry *registry, const char *cause, GError **error)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&registry->mutex);
	g_autofree char *hint =
		g_strdup_printf("check the name, and log in with `docker login %s` or `podman login`", registry->host);
	const GError *failure = registry->login_failure;

	if (failure)
		return box_fail(error, BOX_PERMISSION_DENIED, box_error_hint(failure), "%s wants a login, but %s",
				registry->host, failure->message);
	return box_fail(error, BOX_PERMISSION_DENIED, hint, "%s refuses %s (%s)", registry->host,
			registry->login ? "the stored login" : "it without a login", cause);
}

static bool check_status(struct registry *registry, const struct box_fetch_reply *reply, GError **error)
{
	if (reply->status == 200 || reply->status == 206)
		return true;
	json_auto_t *answer = json_loadb(reply->body->str, reply->body->len, 0, NULL);
	const char *said = box_json_string(json_array_get(json_object_get(answer, "errors"), 0), "message");
	g_autofree char *cause = g_strdup_printf("HTTP %ld%s%.300s", reply->status, said ? ": " : "", said ?: "");
	g_autofree char *later = g_strdup_printf("try again in %ld min, log in, or set box.images.mirrors",
						 (long)(reply->retry_after / 60 + 1));

	if (reply->status == 401 || reply->status == 403)
		return refuse_access(registry, cause, error);
	if (reply->status == 404)
		return box_fail(error, BOX_NOT_FOUND, "check the name and the tag", "%s does not have it (%s)",
				registry->host, cause);
	if (reply->status == 429)
		return box_fail(error, BOX_RATE_LIMITED, later, "the rate limit of %s is used up (%s)", registry->host,
				cause);
	return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "%s answered with %s", registry->host, cause);
}

static bool get(struct registry *registry, struct transfer *transfer, GError **error)
{
	const struct box_fetch_reply *reply = transfer->reply;
	gint64 furthest = transfer->offset;

	for (int tries = 1;; tries++) {
		if (send_authorized(registry, transfer, error) && check_status(registry, reply, error))
			return true;
		if (transfer->offset > furthest)
			tries = 1;
		furthest = MAX(furthest, transfer->offset);
		if (!transport_may_pass(reply) || tries == MAX_TRIES || reply->retry_after > MAX_RETRY_AFTER_SEC)
			return false;
		gint64 pause = MAX(reply->retry_after * G_USEC_PER_SEC, FIRST_PAUSE_USEC << (tries - 1));

		g_clear_error(error);
		g_mutex_lock(&registry->mutex);
		registry->not_before = MAX(registry->not_before, g_get_monotonic_time() + pause);
		g_mutex_unlock(&registry->mutex);
	}
}

GString *registry_document(struct registry *registry, const char *kind, const char *reference, GError **error)
{
	g_autofree char *url = g_strconcat(registry->url, kind, "/", reference, NULL);
	g_auto(BoxFetchReply) reply = { 0 };
	struct transfer transfer = { url, g_str_equal(kind, "manifests") ? ACCEPT : NULL, .reply = &reply };

	return get(registry, &transfer, error) ? g_steal_pointer(&reply.body) : NULL;
}

bool registry_blob(struct registry *registry, const char *digest, gint64 offset, registry_sink *sink, void *user,
		   GError **error)
{
	g_autofree char *url = g_strconcat(registry->url, "blobs/", digest, NULL);
	g_auto(BoxFetchReply) reply = { 0 };

	return get(registry, &(struct transfer){ url, NULL, sink, user, offset, .reply = &reply }, error);
}
