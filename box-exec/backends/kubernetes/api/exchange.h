/* client.c's requests in full, for the rest of this folder. */
#pragma once

#include "box-exec/backends/kubernetes/api/endpoint.h"

enum {
	KUBE_PATIENCE_SEC = 60
};

struct exchange {
	struct kube_request *request;
	int cancel;
	/* Makes each try in place of box_fetch, and may change `fetch` to do so. */
	bool (*send)(struct exchange *exchange, struct box_fetch *fetch, struct box_fetch_reply *reply, GError **error);
	void *user;
	bool final; /* `send` sets it if this try must be the last */
	/* These are set for `send`. */
	const struct endpoint *endpoint;
	struct credentials credentials;
};

/* kube_call, but for parsing the reply. A 101 is a success too. */
bool exchange_run(struct exchange *exchange, struct box_fetch_reply *reply, GError **error);

/* kube_open's descriptor. */
int exchange_cancel_fd(void);

/* Says that a connection broke, so that the server may be starting again. */
void exchange_note_outage(void);
