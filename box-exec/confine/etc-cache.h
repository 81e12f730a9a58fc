/*
 * The sandboxes' /etc, built once and kept in <private data>/etc-1, whose name gives the format's version:
 *
 *	current         a symlink to the newest edition
 *	EDITION/etc     the files, which never change
 *	EDITION/stamps  box's version, the boot's id, and the stamps of all that the files were made from
 *
 * Whoever uses an edition holds a shared lock on it, and whoever builds or removes one holds the lock on etc-1.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * The path of an up-to-date /etc, which stays in place until this process ends. NULL if none can be stored, as on a
 * full disk.
 *
 * Checking an edition takes hundreds of calls, so a caller that has a better moment for it passes `unchecked`. That is
 * set to the edition's descriptor, or to -1 if the edition is new.
 */
char *etc_cache_get(const char *private_path, int *unchecked);
bool etc_cache_is_fresh(int edition);
