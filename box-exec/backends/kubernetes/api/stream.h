/* A process in a pod, over the WebSocket of `exec`. Nothing that it says is trusted. */
#pragma once

#include "common/base/fetch.h"

struct kube_process {
	const char *pod, *container;
	const char *const *argv;
	int patience_sec; /* for connecting, as in struct kube_request */
};

/*
 * Starts it, or fails as kube_call does. *socket is the caller's to close: what is written there is the process's
 * stdin, shutdown(SHUT_WR) ends that, and what is read is its stdout, which ends when the process exits or the
 * connection is lost. A thread carries the bytes. Closing the socket drops the connection.
 */
struct kube_stream *kube_stream_open(const struct kube_process *process, int *socket, GError **error);

/* Drops the connection if it still stands, and frees the stream. Returns what channels_complaint does. */
char *kube_stream_finish(struct kube_stream *stream);
