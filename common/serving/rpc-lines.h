/*
 * Sorts a stdio server's output into JSON-RPC messages, one a line, and noise such as banners and log lines. Of a long
 * line only the skim is parsed.
 */
#pragma once

#include "common/base/json-skim.h"

#include <glib.h>

enum {
	BOX_MAX_RPC_LINE = 16 << 20
};

/* The caller sets the first four fields, and the rest to zero. */
struct box_rpc_lines {
	/* Each gets a line; a newline follows it, and is not counted. A message is valid UTF-8; noise is any bytes. */
	void (*message)(void *user, const char *line, size_t length);
	void (*noise)(void *user, const char *line, size_t length);
	/* A line that is lost. `cause` is such as "is not UTF-8". If this is NULL, `noise` gets a note of the loss. */
	void (*refused)(void *user, const char *cause);
	void *user;

	/* These describe the current line, also to the three functions. */
	struct box_json_skim skim;
	bool overlong;
	GString *line;
};

void box_rpc_lines_add(struct box_rpc_lines *lines, const char *bytes, size_t length);

/* The stream has ended, perhaps without a newline. */
void box_rpc_lines_end(struct box_rpc_lines *lines);

void box_rpc_lines_clear(struct box_rpc_lines *lines);
