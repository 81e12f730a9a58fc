/* envd, the server inside an E2B sandbox. Nothing that it says is trusted. */
#pragma once

#include "box-exec/backends/e2b/http.h"

#define ENVD_PORT "49983"

/* box's own directory in the sandbox. Scripts have it as $box. */
#define ENVD_DIRECTORY "/.box"

struct envd {
	char *url, *id_header, *token_header;
	guint32 uid, gid; /* of the user whom commands run as */
};

struct envd_script {
	const char *text;
	const char *const *arguments; /* may be NULL */
	bool as_root;
	const char *tag;             /* with one, it keeps a stdin for envd_send_input */
	box_fetch_sink *output;      /* may be NULL; a script with a tag is then not waited for */
	void (*started)(void *user); /* may be NULL */
	void *user;
	bool ended; /* set once envd has reported its end */
};

/* Runs shell text. It fails, quoting its stderr, unless it exits with 0. */
bool envd_run(const struct envd *envd, struct envd_script *script, GError **error);

/* The same, returning its output of at most `limit` bytes. */
GString *envd_capture(const struct envd *envd, struct envd_script *script, size_t limit, GError **error);

/* The bytes arrive at most once. */
bool envd_send_input(const struct envd *envd, const char *tag, const void *bytes, size_t length, GError **error);

/* Copies an open file to `name` in ENVD_DIRECTORY, as root. */
bool envd_upload(const struct envd *envd, int file, const char *name, GError **error);

void envd_clear(struct envd *envd);
