/* Between a message's text and its values. */
#pragma once

#include "common/base/error.h"

enum {
	RPC_MAX_VALUES = 500000 /* outside the payload; each takes up to 300 bytes */
};

/*
 * Reads any JSON that a peer may write, after any BOM. Half a surrogate pair becomes U+FFFD. The payload, which is the
 * "arguments" or "structuredContent" of params or of a result, stays text (box-mcp/rpc/verbatim.h). In any other member
 * that holds a whole number beyond 64 bits, all numbers become doubles. The error is a clause such as "it holds ...".
 */
json_t *rpc_parse(const char *text, size_t length, GError **error);

/* A payload by itself; and one as ordinary values, for whoever must look inside. */
json_t *rpc_parse_payload(const char *text, size_t length, GError **error);
json_t *rpc_open_payload(json_t *payload, GError **error);
bool rpc_payload_is_object(const json_t *payload);

/* Unlike box_json_dump, this can write a payload, and keeps every digit of a number. */
char *rpc_dump(const json_t *message);
