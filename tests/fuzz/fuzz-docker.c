/* A container's attached output. */
#include "box-exec/backends/docker/demux.h"
#include "tests/fuzz/fuzz.h"

static void parse(struct pieces *input, GString *account)
{
	g_autoptr(GByteArray) output = g_byte_array_new();
	struct demux demux = { 0 };
	size_t size = input->left;
	bool sound = true;

	while (sound && next_piece(input))
		sound = demux_feed(&demux, (const guint8 *)input->bytes, input->length, output);
	g_assert_cmpuint(output->len + demux.complaint_length, <=, size);
	g_assert_cmpuint(strlen(demux.complaint), <=, demux.complaint_length);
	note(account, sound ? "sound" : "malformed", output->data, output->len);
	note(account, "complaint", demux.complaint, demux.complaint_length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_any_split(parse, data, size);
	return 0;
}
