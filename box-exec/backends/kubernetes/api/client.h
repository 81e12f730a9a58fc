/*
 * Blocking requests to the API server of the one cluster that this process talks to. Any thread may make them.
 * Redirects are not followed, since the headers hold secrets.
 */
#pragma once

#include "common/base/fetch.h"

/*
 * Finds the cluster as kubectl does, without a request. `context` and `namespace` override the kubeconfig's, unless
 * they are NULL or empty. Fails with BOX_BACKEND_UNAVAILABLE if there is none, or with BOX_BAD_CONFIG.
 * The files that the kubeconfig names become protected in provider.spec, which is to be checked before any request.
 * Requests, watches and streams end while `cancel` is readable; it may be -1.
 */
bool kube_open(const char *context, const char *namespace, int cancel, GError **error);
/* Once no other thread uses the cluster. It may follow a kube_open that failed, or none. */
void kube_close(void);

const char *kube_namespace(void);
const char *kube_server(void); /* its URL, fit for a message */

/* "/api/v1/namespaces/NAMESPACE/" and the rest. */
char *kube_path(const char *format, ...) G_GNUC_PRINTF(1, 2);

struct kube_request {
	const char *method; /* NULL for GET; a PATCH is a strategic merge patch */
	const char *path;   /* with its query */
	const json_t *body;
	int patience_sec; /* for all of its tries; 0 for a minute */
	bool cleans_up;   /* it goes ahead though requests are cancelled */
	bool brief;       /* the object's metadata is reply enough */
	/* These are set by the call. */
	long status;   /* 0 if the server did not answer */
	bool doubtful; /* an earlier try may have had its effect, which would explain a 409 or a 404 */
};

/*
 * The JSON of a 2xx reply; a reply that is not JSON, such as a log, becomes a string. It backs off and tries again
 * after a 429, a 5xx or a lost connection, and renews the credentials after a 401. A failure quotes the server, and is
 * BOX_PERMISSION_DENIED (401, 403), BOX_NOT_FOUND (404), BOX_BAD_ARGUMENT (400, 422), BOX_RATE_LIMITED (429) or
 * BOX_BACKEND_UNAVAILABLE.
 */
json_t *kube_call(struct kube_request *request, GError **error);
