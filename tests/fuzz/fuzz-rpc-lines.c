/* An MCP server's output, and the skim of a JSON text. */
#include "common/serving/rpc-lines.h"
#include "tests/fuzz/fuzz.h"

static void on_message(void *account, const char *line, size_t length)
{
	g_assert_true(g_utf8_validate_len(line, length, NULL));
	g_assert_true(memchr(line, '\n', length + 1) == line + length);
	note(account, "message", line, length);
}

static void on_noise(void *account, const char *line, size_t length)
{
	note(account, "noise", line, length + 1);
}

static void on_refused(void *account, const char *cause)
{
	note(account, cause, "", 0);
}

static void parse_lines(struct pieces *input, GString *account)
{
	struct box_rpc_lines lines = {
		.message = on_message, .noise = on_noise, .refused = on_refused, .user = account
	};

	while (next_piece(input))
		box_rpc_lines_add(&lines, input->bytes, input->length);
	box_rpc_lines_end(&lines);
}

static void parse_skim(struct pieces *input, GString *account)
{
	struct box_json_skim skim = { 0 };

	while (next_piece(input))
		box_json_skim_add(&skim, input->bytes, input->length);
	note(account, "skim", skim.text, skim.length);
}

/* The skim is the value with its members emptied. */
static void check_skim(const char *text, size_t length)
{
	json_auto_t *value = json_loadb(text, length, JSON_ALLOW_NUL, NULL);
	struct box_json_skim skim = { 0 };
	const char *key;
	json_t *member;

	box_json_skim_add(&skim, text, length);
	if (!json_is_object(value) || skim.overflowed)
		return;
	json_auto_t *found = box_json_skim_parse(&skim);

	json_object_foreach (value, key, member) {
		json_object_clear(member);
		json_array_clear(member);
	}
	g_assert_true(json_equal(found, value));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse_lines, data, size);
	check_any_split(parse_skim, data, size);
	check_skim((const char *)data, size);
	return 0;
}
