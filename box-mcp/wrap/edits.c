#include "box-mcp/wrap/edits.h"

#include "box-mcp/wrap/words.h"
#include "common/base/json.h"

/* A list that the entry did not have is known again by this spelling, and then goes as a whole. */
#define NEW_LIST_START ", \"args\": [ "
#define NEW_LIST_END " ]"

struct edit {
	size_t start, end;
	char *text;
};

static void clear_edit(void *edit)
{
	g_free(((struct edit *)edit)->text);
}

void edits_begin(struct edits *edits, const struct jsonc_file *file)
{
	*edits = (struct edits){ file, g_array_new(FALSE, FALSE, sizeof(struct edit)) };
	g_array_set_clear_func(edits->list, clear_edit);
}

/* It takes `text` over. */
static void replace(struct edits *edits, size_t start, size_t end, char *text)
{
	struct edit edit = { start, end, NULL };

	edit.text = text;
	g_array_append_val(edits->list, edit);
}

static char *spell(const json_t *words, size_t first)
{
	GString *text = g_string_new(NULL);

	for (size_t i = first; i < json_array_size(words); i++) {
		g_autofree char *word = box_json_dump(json_array_get(words, i));

		g_string_append_printf(text, "%s%s", i > first ? ", " : "", word);
	}
	return g_string_free(text, FALSE);
}

static char *as_written(const struct edits *edits, const json_t *value)
{
	struct jsonc_span span = jsonc_span_of(edits->file, value);

	return g_strndup(edits->file->text->str + span.start, span.end - span.start);
}

void edits_wrap(struct edits *edits, const json_t *form, const json_t *prefix)
{
	const json_t *command = json_object_get(form, "command"), *args = json_object_get(form, "args");
	const json_t *program = json_is_array(command) ? json_array_get(command, 0) : command;
	struct jsonc_span place = jsonc_span_of(edits->file, program);
	g_autofree char *box = box_json_dump(json_array_get(prefix, 0)), *flags = spell(prefix, 1);
	g_autofree char *written = as_written(edits, program), *moved = g_strconcat(flags, ", ", written, NULL);

	if (program != command) {
		replace(edits, place.start, place.end, g_strconcat(box, ", ", moved, NULL));
	} else if (!args) {
		replace(edits, place.start, place.end, g_strconcat(box, NEW_LIST_START, moved, NEW_LIST_END, NULL));
	} else {
		size_t inside = jsonc_span_of(edits->file, args).start + 1;

		replace(edits, place.start, place.end, g_strdup(box));
		replace(edits, inside, inside, g_strconcat(moved, json_array_size(args) > 0 ? ", " : "", NULL));
	}
}

void edits_insert(struct edits *edits, const json_t *word, const json_t *words)
{
	size_t end = jsonc_span_of(edits->file, word).end;
	g_autofree char *spelt = spell(words, 0);

	replace(edits, end, end, g_strconcat(", ", spelt, NULL));
}

/* A word goes with its comma, and with one space if that is all before the next. Comments among the words stay. */
static void remove_word(struct edits *edits, const json_t *word)
{
	struct jsonc_span span = jsonc_span_of(edits->file, word);
	const char *blanked = edits->file->blanked->str, *text = edits->file->text->str;
	size_t comma = span.end + strspn(blanked + span.end, " \t\r\n");

	replace(edits, span.start, span.end, NULL);
	if (text[comma] == ',')
		replace(edits, comma, comma + 1 + (text[comma + 1] == ' '), NULL);
}

static bool has_new_list(const struct edits *edits, const json_t *form)
{
	const char *text = edits->file->text->str;
	size_t end = jsonc_span_of(edits->file, json_object_get(form, "args")).end;

	return g_str_has_prefix(text + jsonc_span_of(edits->file, json_object_get(form, "command")).end,
				NEW_LIST_START) &&
	       g_str_has_prefix(text + end - strlen(NEW_LIST_END), NEW_LIST_END);
}

void edits_unwrap(struct edits *edits, const json_t *form, size_t count)
{
	json_auto_t *words = words_of_entry(form);
	struct jsonc_span place = jsonc_span_of(edits->file, json_array_get(words, 0));
	bool goes_whole = json_is_string(json_object_get(form, "command")) && count + 1 == json_array_size(words) &&
			  has_new_list(edits, form);

	if (json_is_array(json_object_get(form, "command"))) {
		for (size_t i = 0; i < count; i++)
			remove_word(edits, json_array_get(words, i));
		return;
	}
	if (goes_whole)
		place.end = jsonc_span_of(edits->file, json_object_get(form, "args")).end;
	replace(edits, place.start, place.end, as_written(edits, json_array_get(words, count)));
	for (size_t i = 1; !goes_whole && i <= count; i++)
		remove_word(edits, json_array_get(words, i));
}

static int compare_edits(const void *a, const void *b)
{
	size_t one = ((const struct edit *)a)->start, other = ((const struct edit *)b)->start;

	return (one > other) - (one < other);
}

GString *edits_end(struct edits *edits)
{
	const GString *old = edits->file->text;
	GString *text = g_string_sized_new(old->len);
	size_t copied = 0;

	g_array_sort(edits->list, compare_edits);
	for (guint i = 0; i < edits->list->len; i++) {
		const struct edit *edit = &g_array_index(edits->list, struct edit, i);

		g_string_append_len(text, old->str + copied, (gssize)(edit->start - copied));
		g_string_append(text, edit->text ? edit->text : "");
		copied = edit->end;
	}
	g_clear_pointer(&edits->list, g_array_unref);
	return g_string_append(text, old->str + copied);
}
