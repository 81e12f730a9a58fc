/* The URIs within what passes between a client and a hosted server. */
#pragma once

#include <jansson.h>

/* Turns the links and embedded resources in a tool's or a prompt's result into URIs that box can read. */
void links_offer(json_t *result, const char *server);

/* Turns the "uri" of any object. */
void links_offer_uri(json_t *holder, const char *server);

/* The server that last gave this web address as a link, or NULL. */
const char *links_giver(const char *uri);

/* A model hands a link back to the server that gave it. Returns the arguments with the server's own URIs. */
json_t *links_restore(json_t *arguments, const char *server);
