/*
 * Connections to a published port, or from a pod to the gateway, carried as channels of the stream between the keeper
 * and box-init. Both ends run this code, each with its own socket, so no descriptor crosses the sandbox's wall. It
 * uses libc alone.
 */
#pragma once

#include "common/spec/frame.h"

enum {
	CHANNELS_MOST = 256,
	CHANNEL_WINDOW = 128 << 10, /* of one direction's bytes, sent and not yet acknowledged */
};

/* Set this first. */
extern void (*channels_send)(enum box_frame_type type, uint32_t channel, const void *payload, size_t length);

/* Readable when channels_serve has work. It is -1 until the first connection. */
int channels_fd(void);
void channels_serve(void);

/* Takes over a connection, and has the other end make one to that port of its own loopback. */
void channels_open(int socket, uint16_t port);

/* In box-init: takes over a connection, and has the keeper put it through to the gateway. */
void channels_dial(int socket, struct box_place destination);
/* In the keeper: gives a connection to the gateway, or -1. While it is NULL, dialling breaks the rules. */
extern int (*channels_answer)(struct box_place destination);

/* Connects a TCP socket over the loopback, and returns its other end; or -1, with errno set. */
int channels_pair_with(int client);

bool channels_is_frame(const struct box_frame *frame);
/* Returns false if the other end has broken the rules. */
bool channels_take_frame(const struct box_frame *frame, const char *payload);

size_t channels_count(void);
/* Whether any socket has yet to be given the end of what the other end sends. */
bool channels_are_delivering(void);
void channels_close_all(void);
