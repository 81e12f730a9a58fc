#include "common/spec/launch.h"

#include "common/spec/frame.h"

#include <stdlib.h>

static void append_string(GString *payload, const char *string)
{
	g_string_append_len(payload, string, (gssize)strlen(string) + 1);
}

static GBytes *encode(const struct box_launch *launch, guint64 tag)
{
	struct box_spawn spawn = {
		.tag = tag,
		.variables = launch->env ? g_strv_length(launch->env) : 0,
		.arguments = launch->argv ? g_strv_length(launch->argv) : 0,
		.tty = launch->tty,
		.bash = launch->bash,
		.window = { launch->rows, launch->columns },
	};
	GString *payload = g_string_new_len((const char *)&spawn, sizeof(spawn));

	append_string(payload, launch->workdir ? launch->workdir : "");
	for (guint i = 0; i < spawn.variables; i++)
		append_string(payload, launch->env[i]);
	for (guint i = 0; i < spawn.arguments; i++)
		append_string(payload, launch->argv[i]);
	if (spawn.arguments == 0)
		append_string(payload, launch->script);
	return g_string_free_to_bytes(payload);
}

GBytes *box_launch_encode(const struct box_launch *launch, guint64 tag)
{
	const char *zone = tag ? NULL : g_getenv("TZ");
	g_auto(GStrv) env = zone ? g_environ_setenv(g_strdupv(launch->env), "TZ", zone, FALSE) : NULL;
	struct box_launch sent = *launch;

	if (env)
		sent.env = env;
	return encode(&sent, tag);
}

bool box_launch_decode(const char *payload, size_t length, struct box_launch *launch)
{
	struct box_spawn spawn;
	const char **strings = box_spawn_parse(payload, length, &spawn);

	if (!strings)
		return false;
	const char **command = strings + spawn.variables + 2;

	*launch = (struct box_launch){
		.argv = spawn.arguments ? g_strdupv((char **)command) : NULL,
		.script = spawn.arguments ? NULL : g_strdup(*command),
		.env = g_strdupv((char **)strings + 1),
		.workdir = g_strdup(strings[0]),
		.tty = spawn.tty,
		.rows = spawn.window.rows,
		.columns = spawn.window.columns,
	};
	free(strings);
	return true;
}

void box_launch_clear(struct box_launch *launch)
{
	g_strfreev(launch->argv);
	g_free(launch->script);
	g_strfreev(launch->env);
	g_free(launch->workdir);
	*launch = (struct box_launch){ 0 };
}
