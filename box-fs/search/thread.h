/* Threads that start on cores of their own. The kernel often leaves new ones together for longer than a search takes.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* Thread 0 starts on the core after the caller's, and so on in a circle. From then on the kernel may move it. */
bool thread_start(pthread_t *thread, size_t number, void *(*run)(void *), void *data);
