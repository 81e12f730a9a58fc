/* Which name each address that the sandbox was given stands for. Any thread may call these. */
#pragma once

#include "common/settings/hosts.h"

#include <netinet/in.h>

/* Gives the rules' own hosts the addresses on which they may have listeners, for good. */
void names_begin(char *const *rules);

/* A made-up address, which is this name's alone. */
struct in_addr names_make_up(const char *name);

/* Notes a real address. Names may share one, and then the last one wins. Returns false if it looks made up. */
bool names_note(const char *name, struct in_addr address);

/* Turns an address that the sandbox has connected to into its name, if it has one. */
void names_recall(struct box_endpoint *endpoint);
