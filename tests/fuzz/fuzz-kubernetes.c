/* The client of Kubernetes: a kubeconfig, a plugin's answer, a handshake's reply, and messages, one to a line. */
#include "box-exec/backends/kubernetes/api/channels.h"
#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "box-exec/backends/kubernetes/api/plugin.h"
#include "tests/fuzz/fuzz.h"

static void read_kubeconfig(const GString *text)
{
	json_auto_t *merged = json_object();
	g_autoptr(GError) error = NULL;
	json_auto_t *chosen = kubeconfig_merge(merged, "/a/config", text->str, text->len, &error)
				      ? kubeconfig_choose(merged, NULL, &error)
				      : NULL;

	g_assert_true(chosen ? json_is_object(json_object_get(chosen, "cluster"))
			     : box_error_is(error, BOX_BAD_CONFIG));
}

static void read_messages(const uint8_t *data, size_t size)
{
	struct channels channels;

	channels_init(&channels);
	for (size_t start = 0, i = 0; i <= size; i++)
		if (i == size || data[i] == '\n') {
			channels_take(&channels, data + start, i - start);
			start = i + 1;
		}
	g_autofree char *complaint = channels_complaint(&channels);

	g_assert_true(!complaint || (g_utf8_validate(complaint, -1, NULL) && !strchr(complaint, '\033')));
	channels_clear(&channels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
	g_auto(BoxFetchReply) reply = { 0 };
	gint64 expiry;

	read_kubeconfig(text);
	json_decref(plugin_parse(NULL, text, &expiry, NULL));
	channels_parse_head(text->str, &reply);
	g_assert_false(channels_are_accepted(&reply, "key"));
	read_messages(data, size);
	return 0;
}
