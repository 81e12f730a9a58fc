#include "box-image/cli/commands.h"
#include "box-image/pull/pull.h"
#include "common/base/json.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	BAR_CELLS = 20,
	USUAL_COLUMNS = 80,
};

static char *platform;
static gboolean progress_lines;

struct meter {
	const char *name;
	bool on_terminal, drawn;
	char *last_line;
};

static void erase(struct meter *meter)
{
	if (meter->drawn)
		fputs("\r\033[K", stderr);
	meter->drawn = false;
}

/* A line that wrapped could not be drawn over. */
static void draw(struct meter *meter, const char *amount, double share)
{
	struct winsize size = { 0 };
	char bar[BAR_CELLS + 1] = "";

	memset(bar, '#', (size_t)(share * BAR_CELLS));
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	g_autofree char *line = g_strdup_printf("[%-*s] %s  %s", BAR_CELLS, bar, amount, meter->name);

	fprintf(stderr, "\r\033[K%.*s", (size.ws_col ?: USUAL_COLUMNS) - 1, line);
	meter->drawn = true;
}

static void show_progress(void *user, gint64 received, gint64 total)
{
	struct meter *meter = user;
	g_autofree char *amount = g_strdup_printf("%.1f of %.1f MB%s", (double)received / 1e6, (double)total / 1e6,
						  received < total ? "" : ", unpacking");

	if (progress_lines && g_strcmp0(amount, meter->last_line) != 0)
		fprintf(stderr, "pulling %s: %s\n", meter->name, amount);
	else if (!progress_lines && meter->on_terminal)
		draw(meter, amount, received < total ? (double)received / (double)total : 1);
	g_free(meter->last_line);
	meter->last_line = g_steal_pointer(&amount);
}

static void warn_of_mirror(void *user, const char *mirror, const GError *error)
{
	erase(user);
	box_warn("passing over the mirror %s: %s", mirror, error->message);
}

static int run_pull(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(BoxReference) reference = { 0 };
	struct meter meter = { .name = arguments[0], .on_terminal = isatty(STDERR_FILENO) };

	if (platform && !g_regex_match_simple("^[a-z0-9]+(/[a-z0-9._]+){1,2}\\z", platform, 0, 0))
		return box_fail(error, BOX_USAGE, NULL, "--platform must be OS/ARCH[/VARIANT], such as linux/arm64");
	if (!box_reference_parse(arguments[0], &reference, error))
		return 0;
	json_auto_t *image =
		pull_image(&(struct pull){ &reference, platform, show_progress, warn_of_mirror, &meter }, error);

	erase(&meter);
	g_free(meter.last_line);
	if (!image) {
		g_prefix_error(error, "cannot pull %s: ", reference.name);
	} else if (flags->json) {
		json_auto_t *result = json_pack("{sb}", "ok", true);

		json_object_update(result, image);
		box_json_print(result);
	} else {
		printf("Pulled %s (%s)\n", reference.name, box_json_string(image, "digest"));
	}
	return 0;
}

static const GOptionEntry options[] = {
	BOX_VALUE("platform", 0, &platform, "OS/ARCH", "for another machine than this one"),
	BOX_FLAG("progress", 0, &progress_lines, "write lines of progress to stderr, in place of the bar"),
	{ 0 },
};

const struct box_command image_pull_command = {
	.name = "image pull",
	.arguments = "REF",
	.summary = "Fetch an image from a registry",
	.options = { options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_pull,
};
