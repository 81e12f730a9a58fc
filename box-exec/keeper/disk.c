#include "box-exec/keeper/disk.h"

#include "box-exec/keeper/allocation.h"
#include "box-exec/keeper/command.h"
#include "box-exec/keeper/init-link.h"

#include <errno.h>
#include <signal.h>

static void on_blamed(guint64 tag)
{
	g_autoptr(GList) commands = g_hash_table_get_values(keeper.commands);

	for (const GList *link = commands; link; link = link->next) {
		struct command *command = link->data;

		if (command->held || (tag != DISK_EVERY_TAG && tag != (keeper.tag | command->channel)))
			continue;
		command->hit_disk = true;
		command_end(command, SIGKILL);
	}
}

void disk_on_stopped(guint64 tag, const char *why)
{
	struct command *command = g_hash_table_lookup(keeper.commands, GUINT_TO_POINTER((guint32)tag));
	bool runs = command && !command->ended;
	char **notice = runs ? &command->disk_notice : &keeper.disk_notice;

	g_free(*notice);
	*notice = g_strdup_printf("%s was killed: %s", runs ? "the command" : "a background job", why);
	if (runs)
		on_blamed(tag);
	else
		box_link_send(keeper.init, BOX_FRAME_END, (guint32)tag, &(struct box_signal){ tag, SIGKILL },
			      sizeof(struct box_signal));
}

static int compare_channels(const void *a, const void *b)
{
	guint32 one = ((const struct command *)a)->channel, other = ((const struct command *)b)->channel;

	return (one > other) - (one < other);
}

static void on_measured(guint64 walk)
{
	g_autoptr(GList) commands = g_list_sort(g_hash_table_get_values(keeper.commands), compare_channels);

	allocation_on_measured(walk);
	for (const GList *link = commands; link; link = link->next) {
		struct command *command = link->data;

		if (!command->awaited_walk || command->awaited_walk > walk)
			continue;
		command->awaited_walk = 0;
		if (command->held) {
			command->began_frozen = disk_watch_is_frozen(keeper.disk);
			command_release(command);
		} else {
			init_link_resume_exit(command);
		}
	}
}

static void on_failed(void)
{
	keeper_end("try again", "the sandbox was ended, because its use of the disk cannot be measured: %s",
		   g_strerror(errno));
}

const struct disk_handlers disk_handlers = { .blamed = on_blamed, .measured = on_measured, .failed = on_failed };
