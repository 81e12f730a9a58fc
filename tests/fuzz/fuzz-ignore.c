/* A path on the first line. What follows is read as ignore rules, as an index, and as that index's shared part. */
#include "box-fs/search/ignore-rules.h"
#include "box-fs/search/tracked.h"
#include "tests/fuzz/fuzz.h"

static GString *copy_text(const char *name, void *data)
{
	const GString *text = data;

	g_assert_null(strchr(name, '/'));
	return g_string_new_len(text->str, (gssize)text->len);
}

static enum ruling rule(const GString *text, const char *more, const char *path, bool is_directory)
{
	struct ignore_rules *rules =
		ignore_rules_parse(g_string_append(copy_text("", (void *)text), more), text->len % 2);
	enum ruling ruling = ignore_rules_apply(rules, path, is_directory);

	ignore_rules_free(rules);
	return ruling;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(GStrv) lines = input_lines(data, size, 2);
	size_t used = MIN(strlen(lines[0]) + 1, size);
	g_autoptr(GString) text = g_string_new_len((const char *)data + used, (gssize)(size - used));
	g_autofree char *full = g_canonicalize_filename(lines[0] + strspn(lines[0], "/"), "/");
	const char *path = full[1] && strlen(full) <= NAME_MAX ? full + 1 : "a";
	struct tracked *tracked = tracked_read(copy_text, text, 20);

	tracked_has(tracked, path);
	tracked_free(tracked);
	/* What has a ruling as a file has one as a directory, and the last rule that matches decides. */
	g_assert_true(rule(text, "", path, false) == NO_RULING || rule(text, "", path, true) != NO_RULING);
	g_assert_true(rule(text, "\n!*", path, false) == RULED_IN);
	return 0;
}
