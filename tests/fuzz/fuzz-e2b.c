/* The Connect streams of E2B's envd. */
#include "box-exec/backends/e2b/connect.h"
#include "tests/fuzz/fuzz.h"

static bool take(void *account, const json_t *message, GError **error G_GNUC_UNUSED)
{
	g_autoptr(GString) wrapped = connect_wrap(message);

	g_assert_true(json_is_object(message));
	note(account, "message", wrapped->str, wrapped->len);
	return true;
}

static void parse(struct pieces *input, GString *account)
{
	g_auto(ConnectStream) stream = { .take = take, .user = account };
	g_autoptr(GError) error = NULL;

	while (next_piece(input) && connect_feed(&stream, input->bytes, input->length, &error))
		g_assert_no_error(error);
	note(account, error ? error->message : "sound", &stream.ended, sizeof(stream.ended));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse, data, size);
	return 0;
}
