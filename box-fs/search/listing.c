#include "box-fs/search/listing.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/options/flags.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
	FLUSH_SIZE = 64 << 10,
	MAX_PROBLEMS_IN_JSON = 100,
};

static gboolean no_skip;

const GOptionEntry listing_options[] = {
	BOX_FLAG("no-skip", 0, &no_skip, "also search what git ignores, or node_modules and its like"),
	G_OPTION_ENTRY_NULL,
};

struct walk *listing_walk(const struct box_spec *spec, const char *path, const struct glob *filter, bool directory_only,
			  GError **error)
{
	struct walk_options options = { .path = path ? path : ".",
					.filter = filter,
					.skip = no_skip ? SKIP_NOTHING : SKIP_DIRECTORIES,
					.directory_only = directory_only };

	return walk_open(spec, &options, error);
}

void listing_begin(struct listing *listing, const char *path, bool as_json)
{
	*listing = (struct listing){ .hidden_prefix = path && path[0] == '/' ? 0 : strlen("/workspace/"),
				     .as_json = as_json,
				     .to_terminal = isatty(STDOUT_FILENO),
				     .pending = g_string_new(as_json ? "{\"matches\":[" : ""),
				     .tail = json_pack("{sb}", "ok", true) };
}

const char *listing_path(const struct listing *listing, const char *full_path)
{
	return strlen(full_path) > listing->hidden_prefix ? full_path + listing->hidden_prefix : ".";
}

void listing_append(struct listing *listing, const char *bytes, size_t length)
{
	if (!listing->to_terminal) {
		g_string_append_len(listing->pending, bytes, length);
		return;
	}
	g_autofree char *text = g_strndup(bytes, length);
	g_autofree char *safe = strchr(text, '\n') ? box_printable_line(text) : box_printable(text);

	g_string_append(listing->pending, safe);
}

bool listing_flush(struct listing *listing)
{
	fwrite(listing->pending->str, 1, listing->pending->len, stdout);
	g_string_truncate(listing->pending, 0);
	if ((fflush(stdout) != 0 || ferror(stdout)) && !listing->write_failure)
		listing->write_failure = errno;
	return !listing->write_failure;
}

static bool flush_if_due(struct listing *listing)
{
	return (listing->pending->len < FLUSH_SIZE && !listing->to_terminal) || listing_flush(listing);
}

bool listing_end_line(struct listing *listing)
{
	g_string_append_c(listing->pending, '\n');
	return flush_if_due(listing);
}

bool listing_add_json(struct listing *listing, json_t *item)
{
	g_autofree char *text = box_json_dump(item);

	json_decref(item);
	if (listing->items++ > 0)
		g_string_append_c(listing->pending, ',');
	g_string_append(listing->pending, text);
	return flush_if_due(listing);
}

void listing_problem(struct listing *listing, GError *problem)
{
	if (box_json_bool(listing->tail, "ok")) {
		json_object_update_new(listing->tail, box_error_to_json(problem));
		json_object_set_new(listing->tail, "problems", json_array());
	}
	json_t *problems = json_object_get(listing->tail, "problems");

	if (!listing->as_json) {
		listing_flush(listing);
		box_print_error(problem);
	} else if (json_array_size(problems) < MAX_PROBLEMS_IN_JSON) {
		json_array_append_new(problems, box_json_text(problem->message));
	}
	g_error_free(problem);
}

static void note_skipped(struct listing *listing, const struct walk *walk)
{
	g_autofree char *skipped = walk_describe_skipped(walk, "--no-skip");
	g_autofree char *safe = skipped ? box_printable_line(skipped) : NULL;

	if (skipped && !listing->as_json)
		box_warn("%s", safe);
	else if (skipped && box_json_bool(listing->tail, "ok"))
		json_object_set_new(listing->tail, "hint", box_json_text(skipped));
}

int listing_end(struct listing *listing, const struct walk *walk, bool failed)
{
	json_auto_t *tail = listing->tail;

	if (!listing->matched && !failed)
		note_skipped(listing, walk);
	if (listing->as_json) {
		g_autofree char *members = box_json_dump_result(tail);

		g_string_append_printf(listing->pending, "],%s\n", members + 1);
	}
	/* What stays buffered is flushed, and any failure reported, as the program ends. */
	if (!failed)
		fwrite(listing->pending->str, 1, listing->pending->len, stdout);
	g_string_free(listing->pending, TRUE);
	/* That flush must fail afresh, since errno will have changed by then. */
	if (listing->write_failure)
		putchar('\n');
	if (!box_json_bool(tail, "ok"))
		return EXIT_TROUBLE;
	return listing->matched ? 0 : EXIT_NO_MATCH;
}
