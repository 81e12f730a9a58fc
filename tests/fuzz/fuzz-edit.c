/* A file, an old text and a new text, parted by "|". */
#include "box-fs/edit/loose.h"
#include "box-fs/edit/substitute.h"
#include "tests/fuzz/fuzz.h"

/* A copy, so that AddressSanitizer sees a read beyond it. */
static struct span take_part(const uint8_t **data, const uint8_t *end)
{
	const uint8_t *start = *data, *bar = memchr(start, '|', end - start);
	size_t length = (bar ? bar : end) - start;

	*data = bar ? bar + 1 : end;
	return (struct span){ memcpy(g_malloc(MAX(length, 1)), start, length), length };
}

static GString *without_blanks(const char *bytes, size_t length)
{
	GString *folded = fold((struct span){ bytes, length });
	size_t kept = 0;

	for (size_t i = 0; i < folded->len; i++)
		if (folded->str[i] != ' ')
			folded->str[kept++] = folded->str[i];
	return g_string_truncate(folded, kept);
}

static void assert_alike(const char *bytes, size_t length, struct span typed)
{
	g_autoptr(GString) one = without_blanks(bytes, length);
	g_autoptr(GString) other = without_blanks(typed.bytes, typed.length);

	g_assert_true(g_string_equal(one, other));
}

/* The passage looks like the old text, what takes its place looks like the new one, and no other byte has changed. */
static void check_loose_edit(const GString *file, const GString *edited, const struct substitution *asked)
{
	g_auto(LooseMatch) match = { 0 };

	loose_find((struct span){ file->str, file->len }, asked->old, asked->new, &match);
	g_assert_cmpuint(match.count, ==, 1);
	size_t head = match.passage.bytes - file->str, tail = file->len - head - match.passage.length;

	g_assert_cmpuint(head + tail, <=, edited->len);
	g_assert_cmpmem(file->str, head, edited->str, head);
	g_assert_cmpmem(file->str + file->len - tail, tail, edited->str + edited->len - tail, tail);
	assert_alike(match.passage.bytes, match.passage.length, asked->old);
	assert_alike(edited->str + head, edited->len - head - tail, asked->new);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *rest = data;
	struct span text = take_part(&rest, data + size), old = take_part(&rest, data + size);
	g_autoptr(GString) file = g_string_new_len(text.bytes, (gssize)text.length);
	g_autoptr(Charset) charset = charset_open(NULL, NULL);
	struct substitution asked = {
		.name = "f", .old = old, .new = take_part(&rest, data + size), .charset = charset
	};
	g_autoptr(GError) error = NULL;
	g_autoptr(GString) edited = substitute(file, &asked, &error);
	bool is_plain = g_utf8_validate_len((const char *)data, size, NULL) && !memchr(data, '\r', size) &&
			!g_str_has_prefix(file->str, "\xef\xbb\xbf");

	g_assert_true(!edited != !error);
	if (error)
		g_assert_true(g_utf8_validate(error->message, -1, NULL));
	else if (is_plain && !memmem(text.bytes, text.length, old.bytes, old.length))
		g_assert_cmpuint(asked.overlooked, !=, 0);
	if (edited && is_plain && asked.overlooked)
		check_loose_edit(file, edited, &asked);
	g_free((char *)text.bytes);
	g_free((char *)old.bytes);
	g_free((char *)asked.new.bytes);
	return 0;
}
