#include "common/settings/profile.h"

#include "common/settings/profile-flags.h"

#include <unistd.h>

static const struct box_profile profiles[] = {
	/* name, network_mode, workspace_writable, read_only_root, locked, cpus, memory_mb, pids, max_timeout_sec */
	{ "default", BOX_NETWORK_OFF, true, true, false, 1.0, 512, 128, 120 },
	{ "offline_readonly", BOX_NETWORK_OFF, false, true, true, 0.5, 256, 64, 60 },
	{ "network_basic", BOX_NETWORK_PUBLIC, true, true, false, 1.0, 512, 128, 120 },
	{ "network_extended", BOX_NETWORK_PUBLIC, true, false, false, 2.0, 1024, 256, 300 },
	/* Later versions of LangBot give "default" a network, and these values this name. */
	{ "offline", BOX_NETWORK_OFF, true, true, false, 1.0, 512, 128, 120 },
};

static GSList *own_profiles;

/* Sized to this machine, and only when it is asked for. */
static const struct box_profile *build_profile(void)
{
	static struct box_profile build = { "build", BOX_NETWORK_OFF, true, true, false, 0, 0, 4096, 3600 };

	if (!build.memory_mb) {
		gint64 memory_mb = (gint64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >> 20;

		build.cpus = CLAMP((double)sysconf(_SC_NPROCESSORS_ONLN), 1, BOX_MAX_CPUS);
		build.memory_mb = (int)CLAMP(memory_mb / 2, BOX_MIN_MEMORY_MB, BOX_MAX_MEMORY_MB);
	}
	return &build;
}

static struct box_own_profile *find_own(const char *name)
{
	for (GSList *own = own_profiles; own; own = own->next)
		if (g_strcmp0(((struct box_own_profile *)own->data)->profile->name, name) == 0)
			return own->data;
	return NULL;
}

const struct box_profile *box_profile_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++)
		if (g_strcmp0(profiles[i].name, name) == 0)
			return &profiles[i];
	if (g_strcmp0(name, "build") == 0)
		return build_profile();
	const struct box_own_profile *own = find_own(name);

	return own ? own->profile : NULL;
}

json_t *box_profile_flag(const struct box_profile *profile, const char *flag)
{
	const struct box_own_profile *own = profile ? find_own(profile->name) : NULL;

	return own ? json_object_get(json_object_get(own->flags, flag), "value") : NULL;
}

struct box_own_profile *box_profile_own(const char *name)
{
	if (box_profile_find(name))
		return find_own(name);
	struct box_own_profile *own = g_new(struct box_own_profile, 1);

	*own = (struct box_own_profile){ g_memdup2(&profiles[0], sizeof(profiles[0])), json_object() };
	own->profile->name = g_intern_string(name);
	own_profiles = g_slist_append(own_profiles, own);
	return own;
}

const GSList *box_own_profiles(void)
{
	return own_profiles;
}

static void free_own(void *data)
{
	struct box_own_profile *own = data;

	json_decref(own->flags);
	g_free(own->profile);
	g_free(own);
}

void box_own_profiles_forget(void)
{
	g_clear_slist(&own_profiles, free_own);
}

char *box_profile_names(void)
{
	GString *names = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++)
		g_string_append_printf(names, "%s, ", profiles[i].name);
	g_string_append(names, "build");
	for (const GSList *own = own_profiles; own; own = own->next)
		g_string_append_printf(names, ", %s", ((const struct box_own_profile *)own->data)->profile->name);
	return g_string_free(names, FALSE);
}
