/* The kernel counts no writes that a quota has refused, but it announces them, in the host's network namespace. */
#pragma once

#include <glib.h>

/* A socket that hears of one project's refusals; or -1. */
int refusals_listen(guint32 project);

/* How many have come since the last call. ext4 announces only the first, until the limits are set again. */
guint refusals_take(int listener);
