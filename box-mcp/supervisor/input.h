/* The server's stdin. */
#pragma once

#include "common/base/error.h"

struct box_job;

/* Drops what still waits. After NULL, so is whatever is sent. */
void input_connect(struct box_job *job);
/* Takes over the message. */
void input_send(json_t *message);
void input_resume(void);
/* How many bytes wait for the server to read. */
size_t input_backlog(void);
