/* Connections from clients. Each carries one request and ends with one reply. */
#pragma once

/* It suits an acceptor. */
void connection_add(int fd, void *user);

/* Answers those that the end of the sandbox concerns, and drops the others, which will try again. */
void connections_say_goodbye(void);
