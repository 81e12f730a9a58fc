#include "box-exec/backends/docker/demux.h"

static void test_any_split(void)
{
	static const guint8 stream[] = "\1\0\0\0\0\0\0\3one"
				       "\2\0\0\0\0\0\0\4oops"
				       "\1\0\0\0\0\0\0\0"
				       "\1\0\0\0\0\0\0\3two";
	size_t length = sizeof(stream) - 1;

	for (size_t split = 0; split <= length; split++) {
		g_autoptr(GByteArray) output = g_byte_array_new();
		struct demux demux = { 0 };

		g_assert_true(demux_feed(&demux, stream, split, output));
		g_assert_true(demux_feed(&demux, stream + split, length - split, output));
		g_assert_cmpmem(output->data, output->len, "onetwo", 6);
		g_assert_cmpstr(demux.complaint, ==, "oops");
	}
}

static void test_bounds(void)
{
	static const guint8 endless[4 * DEMUX_MOST_COMPLAINT] = { 2, 0, 0, 0, 255, 255, 255, 255 };
	g_autoptr(GByteArray) output = g_byte_array_new();
	struct demux demux = { 0 };

	g_assert_true(demux_feed(&demux, endless, sizeof(endless), output));
	g_assert_cmpuint(demux.complaint_length, ==, DEMUX_MOST_COMPLAINT);
	g_assert_false(demux_feed(&(struct demux){ 0 }, (const guint8 *)"HTTP/1.1", 8, output));
	g_assert_cmpuint(output->len, ==, 0);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/demux/any-split", test_any_split);
	g_test_add_func("/demux/bounds", test_bounds);
	return g_test_run();
}
