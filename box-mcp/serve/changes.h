/* Telling clients that a list has changed. Nothing is watched until one of them listens. */
#pragma once

#include <jansson.h>

enum {
	TOOLS_CHANGED = 1,
	RESOURCES_CHANGED = 2,
	PROMPTS_CHANGED = 4,
	ALL_CHANGED = TOOLS_CHANGED | RESOURCES_CHANGED | PROMPTS_CHANGED,
};

/* From now on, announces new skills and servers. */
void changes_watch(void);
void changes_announce(unsigned lists);

/* The list that a notification is about, or 0. */
unsigned changes_list_of(const char *method);
/* Returns the lists that a filter of "subscriptions/listen" wants, and names them in `granted`. */
unsigned changes_grant(const json_t *wanted, json_t *granted);
