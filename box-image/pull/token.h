/* Answering a registry's 401. */
#pragma once

#include "box-image/pull/transport.h"

/*
 * Sets *authorization to the header's value that the reply asks for, given a login from box_credentials_find or NULL.
 * If there is none to be had, it leaves that NULL and the refusal, which may be the token service's, in the reply.
 */
bool token_obtain(const struct transport *transport, const json_t *login, const char *repository,
		  struct box_fetch_reply *reply, char **authorization, GError **error);
