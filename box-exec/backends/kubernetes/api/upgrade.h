/* A WebSocket's handshake. libcurl makes the connection, with its TLS and its proxy, and then only carries bytes. */
#pragma once

#include "box-exec/backends/kubernetes/api/client.h"

struct upgraded {
	CURL *curl; /* for curl_easy_send and curl_easy_recv; the caller frees it */
	int socket; /* to wait on */
};

/* Fails as kube_call does, but never asks again if the process may have started. */
bool upgrade_connect(struct kube_request *request, struct upgraded *connection, GError **error);
