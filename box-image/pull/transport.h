/* HTTP for one registry: whom to trust, which redirects to follow, and who gets the Authorization header. */
#pragma once

#include "common/base/fetch.h"

struct transport {
	bool on_loopback;
	GString *authorities; /* in PEM; empty for the system's alone */
	GString *identity;    /* a client's certificate and key, if any; for each request's own origin alone */
	int cancel;           /* ends every request by becoming readable */
};

struct request {
	const char *url;
	const char *authorization; /* a header's value, for the URL's origin alone */
	const char *header;        /* a whole line, for every host on the way */
	const char *form;          /* makes it a POST, which follows no redirect */
	box_fetch_sink *sink;
	void *user;
	bool left_origin; /* set when the reply is another host's */
};

/* `host` is HOST[:PORT]. Clear the transport even if this fails. */
bool transport_init(struct transport *transport, const char *host, int cancel, GError **error);
void transport_clear(struct transport *transport);

/* Any status is a success. */
bool transport_send(const struct transport *transport, struct request *request, struct box_fetch_reply *reply,
		    GError **error);

/* Whether the same request may well succeed a little later. */
bool transport_may_pass(const struct box_fetch_reply *reply);
