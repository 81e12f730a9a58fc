/*
 * A backend that a helper program carries out, so that box-exec does not load libcurl. The keeper starts the helper
 * with box-init's stream of frames on descriptors 0 and 1, and a control socket on 3.
 * box-exec/backends/provider/serve.h is the helper's side, and describes the requests.
 *
 *	const struct backend example_backend = { .name = "example", PROVIDER_BACKEND("box-exec-example") };
 */
#pragma once

#include "box-exec/backends/backend.h"

bool provider_start(struct sandbox *sandbox, GError **error);
bool provider_listen(struct sandbox *sandbox, char **places, GError **error);
bool provider_add_mount(struct sandbox *sandbox, const struct box_mount *mount, GError **error);
bool provider_prepare(struct sandbox *sandbox, struct box_launch *launch, GError **error);
void provider_describe(const struct sandbox *sandbox, json_t *description);
void provider_await(struct sandbox *sandbox, backend_answer *answer);
void provider_explain_loss(struct sandbox *sandbox, GError **error);
void provider_stop(struct sandbox *sandbox);

#define PROVIDER_BACKEND(program) \
	.helper = (program), .start = provider_start, .add_mount = provider_add_mount, .prepare = provider_prepare, \
	.await = provider_await, .describe = provider_describe, .explain_loss = provider_explain_loss, \
	.stop = provider_stop
