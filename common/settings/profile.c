#include "common/settings/profile.h"

#include <glib.h>

static const struct box_profile profiles[] = {
	/* name, network_mode, workspace_writable, read_only_root, locked, cpus, memory_mb, pids, max_timeout_sec */
	{ "default", BOX_NETWORK_OFF, true, true, false, 1.0, 512, 128, 120 },
	{ "offline_readonly", BOX_NETWORK_OFF, false, true, true, 0.5, 256, 64, 60 },
	{ "network_basic", BOX_NETWORK_ON, true, true, false, 1.0, 512, 128, 120 },
	{ "network_extended", BOX_NETWORK_ON, true, false, false, 2.0, 1024, 256, 300 },
	/* Later versions of LangBot give "default" a network, and these values this name. */
	{ "offline", BOX_NETWORK_OFF, true, true, false, 1.0, 512, 128, 120 },
};

const struct box_profile *box_profile_find(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++)
		if (g_strcmp0(profiles[i].name, name) == 0)
			return &profiles[i];
	return NULL;
}

char *box_profile_names(void)
{
	GString *names = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(profiles); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "", profiles[i].name);
	return g_string_free(names, FALSE);
}
