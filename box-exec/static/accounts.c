/*
 * Looks up users for a static box-exec, in place of the C library's functions. Those would load the host's NSS modules,
 * which work only with the very glibc that was linked in. getent(1) is the host's own, so it knows LDAP's users too.
 * Only `~user` in a setting, or a missing $HOME, leads here.
 */
#include "common/base/spawn.h"
#include "common/spec/system-paths.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Lines of passwd(5), among them that of `key` if there is one. PATH is not used, since it may lead to a workspace. */
static FILE *open_entries(const char *key, pid_t *getent)
{
	static const char *const places[] = { "/usr/bin/getent", BOX_NIXOS_PROGRAMS "/bin/getent" };

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		int output;
		struct box_spawning spawn = { .argv = (const char *[]){ places[i], "passwd", "--", key, NULL },
					      BOX_SPAWN_FDS(-1, -1, -1),
					      .output = &output };

		if (box_spawn(&spawn, getent, NULL))
			return fdopen(output, "r");
	}
	return fopen("/etc/passwd", "re");
}

/* By name, or by id if that is NULL. */
static int look_up(const char *name, uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **found)
{
	g_autofree char *key = name ? g_strdup(name) : g_strdup_printf("%u", uid);
	pid_t getent = 0;
	FILE *lines = open_entries(key, &getent);
	int cause;

	*found = NULL;
	if (!lines)
		return 0;
	do
		cause = fgetpwent_r(lines, entry, buffer, size, found);
	while (cause == 0 && (name ? !g_str_equal(entry->pw_name, name) : entry->pw_uid != uid));
	(void)fclose(lines);
	if (getent)
		TEMP_FAILURE_RETRY(waitpid(getent, NULL, 0));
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
