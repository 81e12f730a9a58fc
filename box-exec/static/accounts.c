/*
 * Looks up users for a static box-exec, in place of the C library's functions. Those would load the host's NSS modules,
 * which work only with the very glibc that was linked in. getent(1) is the host's own, so it knows LDAP's users too.
 * Only `~user` in a setting, or a missing $HOME, leads here.
 */
#include "common/spec/system-paths.h"

#include <errno.h>
#include <glib.h>
#include <pwd.h>
#include <stdio.h>

/* Lines of passwd(5), among which is the one for `key` if there is any. The caller's PATH may lead to a workspace. */
static char *fetch_entries(const char *key)
{
	char *argv[] = { "getent", "passwd", "--", (char *)key, NULL };
	char *environment[] = { "PATH=" BOX_SYSTEM_PATH ":" BOX_NIXOS_PROGRAMS "/bin", NULL };
	char *entries = NULL;

	if (!g_spawn_sync(NULL, argv, environment, G_SPAWN_SEARCH_PATH_FROM_ENVP | G_SPAWN_STDERR_TO_DEV_NULL, NULL,
			  NULL, &entries, NULL, NULL, NULL))
		g_file_get_contents("/etc/passwd", &entries, NULL, NULL);
	return entries;
}

/* By name, or by id if that is NULL. */
static int look_up(const char *name, uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **found)
{
	g_autofree char *key = name ? g_strdup(name) : g_strdup_printf("%u", uid);
	g_autofree char *entries = fetch_entries(key);
	FILE *lines = entries ? fmemopen(entries, strlen(entries), "r") : NULL;
	int cause;

	*found = NULL;
	if (!lines)
		return 0;
	do
		cause = fgetpwent_r(lines, entry, buffer, size, found);
	while (cause == 0 && (name ? !g_str_equal(entry->pw_name, name) : entry->pw_uid != uid));
	(void)fclose(lines);
	return cause == ENOENT ? 0 : cause;
}

static struct passwd *look_up_once(const char *name, uid_t uid)
{
	static struct passwd entry;
	static char buffer[16384];
	struct passwd *found;

	errno = look_up(name, uid, &entry, buffer, sizeof(buffer), &found);
	return found;
}

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result)
{
	return look_up(name, 0, resultbuf, buffer, buflen, result);
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result)
{
	return look_up(NULL, uid, resultbuf, buffer, buflen, result);
}

struct passwd *getpwnam(const char *name)
{
	return look_up_once(name, 0);
}

struct passwd *getpwuid(uid_t uid)
{
	return look_up_once(NULL, uid);
}
