/* Where the API server is, and how libcurl reaches it and knows it. */
#pragma once

#include "box-exec/backends/kubernetes/api/credentials.h"
#include "common/base/fetch.h"

struct endpoint {
	char *shown;  /* its URL, without a login */
	char *url;    /* for libcurl, with the name that its certificate has; it does not end in a slash */
	char *prefix; /* the path in those */
	char *host_header;
	char *authority; /* as PEM; NULL for this machine's */
	char *proxy;     /* empty for none */
	struct curl_slist *detour;
	bool encrypted, unverified, proxy_is_named;
};

/* From a kubeconfig's cluster. The endpoint starts as zeros, and is to be cleared even after a failure. */
bool endpoint_init(struct endpoint *endpoint, const json_t *cluster, GError **error);
void endpoint_clear(struct endpoint *endpoint);

void endpoint_configure(const struct endpoint *endpoint, const struct credentials *credentials, CURL *curl);
