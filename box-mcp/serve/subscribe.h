/* The requests by which a client asks to hear of changes. */
#pragma once

#include "box-mcp/serve/request.h"

/* "subscriptions/listen", in the newer era. */
void subscribe_listen(struct request *request);

/* In the older era, where a client with a stream hears of every list. */
void subscribe_open_stream(struct peer *peer);
void subscribe_close_stream(const struct peer *peer);
void subscribe_resource(struct request *request);
void unsubscribe_resource(struct request *request);
/* "logging/setLevel" */
void subscribe_log(struct request *request);
