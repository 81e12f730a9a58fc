/* Hearing what hosted servers say unasked, over one connection to each one's supervisor. It never starts a server. */
#pragma once

/* A client listens: from now on, servers are watched. */
void watches_start(void);
/* A request has just gone to this server, so it has a supervisor. */
void watches_add(const char *server);
/* What the listeners want has changed. */
void watches_update(void);
void watches_stop(void);
