/* The bytes of `exec`: the reply to the handshake, and then messages whose first byte is a channel. */
#pragma once

#include "common/base/fetch.h"

/* From Kubernetes 1.30 on. The versions before it cannot end stdin. */
#define CHANNELS_PROTOCOL "v5.channel.k8s.io"

enum {
	CHANNEL_STDIN = 0,
	CHANNEL_STDOUT = 1,
	CHANNEL_STDERR = 2,
	CHANNEL_STATUS = 3,
	CHANNEL_CLOSE = 255,
};

/* Fills a cleared reply from an HTTP head. Its status is 0 if that is none. */
void channels_parse_head(const char *head, struct box_fetch_reply *reply);

/* Whether the reply accepts the handshake that had this key, and the protocol. */
bool channels_are_accepted(const struct box_fetch_reply *reply, const char *key);

struct channels {
	GString *output; /* for the owner to take */
	GString *errors; /* the end of stderr */
	GString *status;
};

void channels_init(struct channels *channels);
void channels_clear(struct channels *channels);
void channels_take(struct channels *channels, const guint8 *message, size_t length);

/* If the process failed or could not be run, a printable line with the cluster's reason and the end of stderr. */
char *channels_complaint(const struct channels *channels);
