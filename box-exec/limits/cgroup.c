#include "box-exec/limits/cgroup.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

const char *const controller_names[RESOURCES] = { [MEMORY] = "memory", [CPU] = "cpu", [PIDS] = "pids" };

bool cgroup_lists(const char *list, enum resource resource)
{
	g_auto(GStrv) words = g_strsplit_set(list ? list : "", ", \n", -1);

	return g_strv_contains((const char *const *)words, controller_names[resource]);
}

char *cgroup_read(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	GString *text = box_read_at(AT_FDCWD, path, 16 << 20);

	return text ? g_string_free(text, FALSE) : NULL;
}

gint64 keyed_number(const char *text, const char *key)
{
	for (const char *at = text; (at = strstr(at, key)); at++)
		if (at == text || at[-1] == '\n')
			return g_ascii_strtoll(at + strlen(key), NULL, 10);
	return -1;
}

/* Each line is ID:CONTROLLERS:NAME, and v2's has no controllers. */
static void read_membership(struct cgroup own[RESOURCES], char *names[RESOURCES])
{
	g_autofree char *text = cgroup_read("/proc/self", "cgroup");
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		for (int r = 0; r < RESOURCES && g_strv_length(fields) == 3; r++) {
			if (*fields[1] ? !cgroup_lists(fields[1], r) : own[r].version != 0)
				continue;
			own[r].version = *fields[1] ? 1 : 2;
			g_free(names[r]);
			names[r] = g_strdup(fields[2]);
		}
	}
}

/* `fields` is a line of mountinfo. In a container, a mount often shows only a part of the hierarchy. */
static void locate(struct cgroup *cgroup, const char *name, char **fields)
{
	g_autofree char *root = g_strcompress(fields[3]);
	g_autofree char *mount_point = g_strcompress(fields[4]);
	const char *rest = box_path_beneath(name, root);
	g_autofree char *path = rest ? g_build_filename(mount_point, rest, NULL) : NULL;
	struct statx st;

	/* A later mount may cover this one, and a cgroup outside our namespace has a name that climbs out of it. */
	if (!path || statx(AT_FDCWD, path, 0, STATX_MNT_ID, &st) < 0 ||
	    st.stx_mnt_id != g_ascii_strtoull(fields[0], NULL, 10))
		return;
	cgroup->path = g_steal_pointer(&path);
	cgroup->top_length = strlen(mount_point);
}

static void consider_mount(const char *line, struct cgroup own[RESOURCES], char *const names[RESOURCES])
{
	const char *type = strstr(line, " - cgroup");

	if (!type)
		return;
	g_auto(GStrv) fields = g_strsplit(line, " ", 6);
	int version = g_str_has_prefix(type, " - cgroup2 ") ? 2 : 1;

	for (int r = 0; r < RESOURCES && g_strv_length(fields) == 6; r++)
		if (!own[r].path && own[r].version == version && (version == 2 || cgroup_lists(strrchr(type, ' '), r)))
			locate(&own[r], names[r], fields);
}

static bool all_located(const struct cgroup own[RESOURCES])
{
	for (int r = 0; r < RESOURCES; r++)
		if (own[r].version && !own[r].path)
			return false;
	return true;
}

void cgroup_find_own(struct cgroup own[RESOURCES])
{
	char *names[RESOURCES] = { 0 };
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	g_autofree char *line = NULL;
	size_t size = 0;

	read_membership(own, names);
	/* The kernel writes the table as it is read, and cgroups come early: a host's many later mounts cost nothing.
	 */
	while (mounts && !all_located(own) && getline(&line, &size, mounts) > 0)
		consider_mount(line, own, names);
	if (mounts)
		(void)fclose(mounts);
	for (int r = 0; r < RESOURCES; r++)
		g_free(names[r]);
}
