/* A process in a pod, over the WebSocket of `exec` or `attach`. Nothing that it says is trusted. */
#pragma once

#include "common/base/fetch.h"

struct kube_process {
	const char *pod;
	const char *container;   /* NULL if the pod has only one */
	const char *const *argv; /* NULL attaches to the container's own process */
	bool has_input;
	int patience_sec; /* for connecting, as in struct kube_request */
};

/*
 * Starts it, or fails as kube_call does. *socket is the caller's to close: what is written there is the process's
 * stdin, shutdown(SHUT_WR) ends that, and what is read is its stdout, which ends when the process exits or the
 * connection is lost. A thread carries the bytes. Closing the socket drops the connection.
 */
struct kube_stream *kube_stream_open(const struct kube_process *process, int *socket, GError **error);

/*
 * Drops the connection if it still stands, and frees the stream. True if the process had exited with 0. Otherwise
 * *exit_code, if given, is its status, and the error (BOX_FAILED) quotes the end of its stderr; or it is -1, with
 * BOX_SESSION_LOST if the connection ended first, or BOX_FAILED and the cluster's reason for not running it.
 */
bool kube_stream_finish(struct kube_stream *stream, int *exit_code, GError **error);

/*
 * Runs it to its end, as the two above do. Its stdin is all that is left to read of the file `input`, or none if that
 * is -1. `output` may be NULL. It gives up when no byte has moved for the process's patience.
 */
bool kube_run(const struct kube_process *process, int input, box_fetch_sink *output, void *user, int *exit_code,
	      GError **error);
