#include "box-fs/search/thread.h"

#include <glib.h>
#include <sched.h>

struct launch {
	void *(*run)(void *);
	void *data;
	cpu_set_t allowed;
};

static void *begin(void *data)
{
	struct launch launch = *(struct launch *)data;

	g_free(data);
	sched_setaffinity(0, sizeof(launch.allowed), &launch.allowed);
	return launch.run(launch.data);
}

static cpu_set_t choose_core(const cpu_set_t *allowed, size_t number)
{
	int core = sched_getcpu();
	cpu_set_t chosen;

	for (size_t steps = 1 + number % CPU_COUNT(allowed); steps > 0; steps -= CPU_ISSET(core, allowed))
		core = (core + 1) % CPU_SETSIZE;
	CPU_ZERO(&chosen);
	CPU_SET(core, &chosen);
	return chosen;
}

static bool start_on_core(pthread_t *thread, size_t number, struct launch *launch)
{
	pthread_attr_t attributes;

	if (sched_getaffinity(0, sizeof(launch->allowed), &launch->allowed) < 0 || pthread_attr_init(&attributes) != 0)
		return false;
	cpu_set_t core = choose_core(&launch->allowed, number);
	bool started = pthread_attr_setaffinity_np(&attributes, sizeof(core), &core) == 0 &&
		       pthread_create(thread, &attributes, begin, launch) == 0;

	pthread_attr_destroy(&attributes);
	return started;
}

bool thread_start(pthread_t *thread, size_t number, void *(*run)(void *), void *data)
{
	struct launch *launch = g_new(struct launch, 1);

	*launch = (struct launch){ .run = run, .data = data };
	if (start_on_core(thread, number, launch))
		return true;
	g_free(launch);
	/* A service's filter of system calls may forbid choosing a core. */
	return pthread_create(thread, NULL, run, data) == 0;
}
