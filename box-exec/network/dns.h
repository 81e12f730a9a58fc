/* The sandbox's DNS server. It decides no connection: it only gives addresses by which the proxy will know the names.
 */
#pragma once

/* Takes one query. An answer that needs a lookup is sent later, by a thread. */
void dns_serve_datagram(int socket);

/* Answers queries until the client goes, or a signal comes. */
void dns_serve_stream(int client);
