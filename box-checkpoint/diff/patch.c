#include "box-checkpoint/diff/patch.h"

#include "box-checkpoint/diff/literal.h"
#include "box-checkpoint/diff/style.h"
#include "common/base/text.h"

#include <stdio.h>

/* git refuses a patch of this size. */
static const guint64 patch_limit = 1 << 30;

static void print_mode(const char *label, const struct version *version)
{
	print_coloured(BOLD, "%s mode %o", label, version->mode);
	putchar('\n');
}

static void print_head(const char *path, const struct version *before, const struct version *after)
{
	g_autofree char *old_name = quote_path("a/", path), *new_name = quote_path("b/", path);

	print_coloured(BOLD, "diff --git %s %s", old_name, new_name);
	putchar('\n');
	if (!before->mode) {
		print_mode("new file", after);
	} else if (!after->mode) {
		print_mode("deleted file", before);
	} else if (before->mode != after->mode) {
		print_mode("old", before);
		print_mode("new", after);
	}
}

/* The tab tells where a name with spaces ends. */
static void print_name(const char *label, const char *prefix, const char *path, const struct version *version)
{
	g_autofree char *name = version->mode ? quote_path(prefix, path) : g_strdup("/dev/null");

	print_coloured(BOLD, "%s %s%s", label, name, strchr(name, ' ') ? "\t" : "");
	putchar('\n');
}

static void show_hunks(const GString *hunks)
{
	for (const char *at = hunks->str, *end; (end = strchr(at, '\n')); at = end + 1) {
		g_autofree char *line = g_strndup(at, end - at);
		g_autofree char *text = box_printable(line);

		print_coloured(*at == '+' ? GREEN : *at == '-' ? RED : *at == '@' ? CYAN : NULL, "%s", text);
		putchar('\n');
	}
}

static bool print_binary(const char *path, const struct version *before, const struct version *after, GError **error)
{
	g_autofree char *old_name = quote_path("a/", path), *new_name = quote_path("b/", path);

	if (!on_terminal() && MAX(before->size, after->size) < patch_limit)
		return print_binary_patch(before, after, error);
	printf("Binary files %s and %s differ\n", before->mode ? old_name : "/dev/null",
	       after->mode ? new_name : "/dev/null");
	return on_terminal() || box_fail(error, BOX_TOO_LARGE, "name the other paths after --, or use --stat",
					 "the patch lacks %s, because git takes no file of 1 GiB or more", path);
}

bool print_patch(const char *path, const struct version *before, const struct version *after, GError **error)
{
	static const struct version absent;
	g_autoptr(GString) hunks = NULL;

	if (before->mode && after->mode && S_ISLNK(before->mode) != S_ISLNK(after->mode))
		return print_patch(path, before, &absent, error) && print_patch(path, &absent, after, error);
	if (!version_hunks(before, after, &hunks, error))
		return false;
	print_head(path, before, after);
	/* A pipe often ends at a terminal too, and a binary patch carries escapes without showing them. */
	if (!hunks || (!on_terminal() && has_controls(hunks)))
		return print_binary(path, before, after, error);
	if (!hunks->len)
		return true;
	print_name("---", "a/", path, before);
	print_name("+++", "b/", path, after);
	if (on_terminal())
		show_hunks(hunks);
	else
		fwrite(hunks->str, 1, hunks->len, stdout);
	return true;
}
