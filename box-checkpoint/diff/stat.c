#include "box-checkpoint/diff/stat.h"

#include "box-checkpoint/diff/hunks.h"
#include "box-checkpoint/diff/style.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	NAME_COLUMNS = 50,
	BAR_COLUMNS = 20,
};

struct row {
	char *name;
	bool binary;
	guint64 removed, added; /* lines or, for a binary file, its sizes */
};

static void clear_row(void *row)
{
	g_free(((struct row *)row)->name);
}

GArray *stat_new(void)
{
	GArray *rows = g_array_new(FALSE, FALSE, sizeof(struct row));

	g_array_set_clear_func(rows, clear_row);
	return rows;
}

bool stat_add(GArray *rows, const char *path, const struct version *before, const struct version *after, GError **error)
{
	g_autoptr(GString) hunks = NULL;

	if (!version_hunks(before, after, &hunks, error))
		return false;
	struct row row = { quote_path("", path), !hunks, hunks ? hunks_count(hunks, '-') : before->size,
			   hunks ? hunks_count(hunks, '+') : after->size };

	g_array_append_val(rows, row);
	return true;
}

bool stat_to_json(json_t *change, const struct version *before, const struct version *after, GError **error)
{
	g_autoptr(GString) hunks = NULL;

	if (!version_hunks(before, after, &hunks, error))
		return false;
	json_object_update_new(change, hunks ? json_pack("{sI sI}", "insertions", (json_int_t)hunks_count(hunks, '+'),
							 "deletions", (json_int_t)hunks_count(hunks, '-'))
					     : json_pack("{sb}", "binary", true));
	return true;
}

static void print_bar(const char *colour, char sign, guint64 lines, guint64 most)
{
	g_autofree char *bar = g_strnfill((lines * MIN(most, BAR_COLUMNS) + most - 1) / most, sign);

	print_coloured(colour, "%s", bar);
}

static void print_row(const struct row *row, long width, guint64 most)
{
	guint64 lines = row->added + row->removed;

	printf(" %s%*s | ", row->name, (int)MAX(0, width - g_utf8_strlen(row->name, -1)), "");
	if (row->binary) {
		printf("Bin %" PRIu64 " -> %" PRIu64 " bytes\n", row->removed, row->added);
		return;
	}
	printf("%*" PRIu64 "%s", snprintf(NULL, 0, "%" PRIu64, most), lines, lines ? " " : "");
	print_bar(GREEN, '+', row->added, most);
	print_bar(RED, '-', row->removed, most);
	putchar('\n');
}

static const char *plural(guint64 count)
{
	return count == 1 ? "" : "s";
}

void stat_print(const GArray *rows)
{
	guint64 added = 0, removed = 0, most = 1;
	long width = 0;

	for (guint i = 0; i < rows->len; i++) {
		const struct row *row = &g_array_index(rows, struct row, i);

		width = MAX(width, g_utf8_strlen(row->name, -1));
		if (row->binary)
			continue;
		added += row->added;
		removed += row->removed;
		most = MAX(most, row->added + row->removed);
	}
	for (guint i = 0; i < rows->len; i++)
		print_row(&g_array_index(rows, struct row, i), MIN(width, NAME_COLUMNS), most);
	if (rows->len)
		printf(" %u file%s changed, %" PRIu64 " insertion%s(+), %" PRIu64 " deletion%s(-)\n", rows->len,
		       plural(rows->len), added, plural(added), removed, plural(removed));
}
