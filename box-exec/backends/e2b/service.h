/* E2B's control plane, for one sandbox. Only this file's code sees the API key. */
#pragma once

#include "box-exec/backends/e2b/envd.h"
#include "common/spec/spec.h"

struct service_settings {
	const char *api_key, *api_url, *template; /* NULL or empty: E2B's variables, then its defaults */
};

struct service;

struct service *service_new(const struct service_settings *settings, GError **error);

/* Makes the sandbox, and fills in how to reach it. `mark` is never used again. */
bool service_create(struct service *service, const struct box_spec *spec, const char *mark, struct envd *envd,
		    GError **error);

/* What came of asking for --memory and --cpus, which only some templates take. */
struct service_size {
	bool caps_memory, caps_cpus;
	char *refusal; /* E2B's words, or NULL */
};

const struct service_size *service_size(const struct service *service);

/* Starts the lifetime afresh. Returns false only if E2B says that the sandbox is gone. */
bool service_renew(struct service *service);

/* Sets *error to why the connection to the sandbox has ended. */
void service_explain_loss(struct service *service, GError **error);

/* Deletes the sandbox, if there is one. */
void service_free(struct service *service);
