/* Who box is to the API server. Tokens and certificates expire, so each request asks anew. Any thread may. */
#pragma once

#include "common/base/error.h"

typedef struct credentials {
	char *token, *certificate, *key; /* each may be NULL */
	char **headers;                  /* with the token, and with whom the kubeconfig says to impersonate */
	unsigned generation;             /* of a plugin's answer, or 0 */
} Credentials;

/* `config` is from kubeconfig.h, and the rest is as in plugin.h. */
bool credentials_get(const json_t *config, const char *authority, int cancel, struct credentials *credentials,
		     GError **error);

/* The server has refused them, so the plugin that gave them runs again. */
void credentials_refused(const struct credentials *credentials);

void credentials_clear(struct credentials *credentials);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Credentials, credentials_clear)

/* Drops what a plugin gave. */
void credentials_forget(void);
