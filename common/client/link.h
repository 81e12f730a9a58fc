/* A socket that carries frames, served by the default main loop. Sending never blocks. */
#pragma once

#include "common/spec/frame.h"

#include <glib.h>
#include <jansson.h>

struct box_link;

/* A handler may free its link. None is called from within a function of this header. */
struct box_link_handlers {
	/* The payload is not aligned. Returning false treats the frame as malformed. */
	bool (*frame)(void *user, const struct box_frame *frame, const char *payload);
	/* The peer has gone, or sent a malformed frame. The link is still to be freed. */
	void (*closed)(void *user, bool malformed);
	/* May be NULL. What had to be queued has now been sent. */
	void (*drained)(void *user);
};

/* Takes over the descriptor. `peer` decides which frames are allowed. */
struct box_link *box_link_new(int fd, enum box_sender peer, const struct box_link_handlers *handlers, void *user);
void box_link_free(struct box_link *link);

void box_link_send(struct box_link *link, enum box_frame_type type, guint32 channel, const void *payload,
		   size_t length);
void box_link_send_json(struct box_link *link, enum box_frame_type type, const json_t *value);

/* How many bytes the peer has not taken yet. */
size_t box_link_backlog(const struct box_link *link);

/* The peer reads the end of the stream, and what is sent from now on is dropped. */
void box_link_end_output(struct box_link *link);

/* Stops reading from the socket, which holds the peer back. Frames that were already read still arrive. */
void box_link_pause(struct box_link *link, bool paused);
