/* The rules of --publish: [[ADDRESS:]HOSTPORT:]PORT. Nothing here resolves a name or opens a socket. */
#pragma once

#include "common/base/error.h"

#include <netinet/in.h>

enum {
	BOX_MOST_PORTS = 32 /* of one sandbox */
};

struct box_port {
	char host_address[INET6_ADDRSTRLEN]; /* in its usual form, with no brackets */
	int host_port;                       /* 0: any that is free */
	int port;                            /* in the sandbox */
};

bool box_port_parse(const char *text, struct box_port *port, GError **error);
bool box_ports_check(char *const *texts, GError **error);

/* ADDRESS:HOSTPORT, as in a URL. */
char *box_port_authority(const struct box_port *port);

/* Whether a rule among `texts`, which may be NULL, is for that port of the sandbox. */
bool box_ports_include(char *const *texts, int port);

/* Appends a copy of the text to a vector, which may be NULL, unless it is there. */
void box_ports_add(char ***texts, const char *text);
