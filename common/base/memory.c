#include "common/base/memory.h"

#include <glib.h>
#include <jansson.h>
#include <malloc.h>

enum {
	LARGE_BLOCK = 128 << 10,
	LARGE_AMOUNT = 1 << 20,
	TRIM_AFTER_MS = 1000,
};

static size_t freed;
static guint timer;

static gboolean trim(G_GNUC_UNUSED gpointer user)
{
	timer = 0;
	freed = 0;
	malloc_trim(0);
	return G_SOURCE_REMOVE;
}

/* A JSON value is many small blocks, which glibc keeps until it is asked for them. */
static void free_json(void *block)
{
	freed += malloc_usable_size(block);
	g_free(block);
	if (freed > LARGE_AMOUNT && !timer)
		timer = g_timeout_add(TRIM_AFTER_MS, trim, NULL);
}

void box_memory_enable_trimming(void)
{
#ifdef M_MMAP_THRESHOLD
	/* Left to adapt, the threshold would rise with one large block, and the next would be kept for good. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK);
#endif
	json_set_alloc_funcs(g_malloc, free_json);
}
