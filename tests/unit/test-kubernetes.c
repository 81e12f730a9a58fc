/* What the client of Kubernetes reads: kubeconfigs, a plugin's answer, and the streams of `exec`. */
#include "box-exec/backends/kubernetes/api/channels.h"
#include "box-exec/backends/kubernetes/api/kubeconfig.h"
#include "box-exec/backends/kubernetes/api/plugin.h"
#include "common/base/json.h"

#define TAKE(channels, text) channels_take(channels, (const guint8 *)(text), sizeof(text) - 1)

static bool merge(json_t *merged, const char *path, const char *text, GError **error)
{
	return kubeconfig_merge(merged, path, text, strlen(text), error);
}

static void test_first_file_wins(void)
{
	json_auto_t *merged = json_object();

	g_assert_true(merge(merged, "/a/config",
			    "\xef\xbb\xbf"
			    "current-context: ''\r\nclusters: null\r\n"
			    "users: [{name: u, user: {tokenFile: ../token, exec: {command: aws}}}]\r\n",
			    NULL));
	g_assert_true(merge(merged, "/b/config",
			    "current-context: c\nusers: [{name: u, user: {token: later}}]\n"
			    "clusters: [{name: k, cluster: {certificate-authority: ca.crt}}]\n"
			    "contexts: [{name: c, context: {cluster: k, user: u, namespace: 123}}]\n",
			    NULL));
	g_assert_true(merge(merged, "/c/config", "current-context: other", NULL));
	json_auto_t *chosen = kubeconfig_choose(merged, NULL, NULL);
	g_autofree char *text = json_dumps(chosen, JSON_COMPACT | JSON_SORT_KEYS);

	g_assert_cmpstr(text, ==,
			"{\"cluster\":{\"certificate-authority\":\"/b/ca.crt\"},\"namespace\":\"123\","
			"\"user\":{\"exec\":{\"command\":\"aws\"},\"tokenFile\":\"/token\"}}");
}

static void test_bad_kubeconfigs(void)
{
	static const char *const cases[][2] = {
		{ "s3cr3t", "is not a kubeconfig" },
		{ "users: s3cr3t", "`users` is not a list" },
		{ "token: \"s3cr3t", "not valid YAML" },
		{ "users: [{name: u}, {name: u}]", "two users are named" },
		{ "", "no current context" },
		{ "current-context: c", "no context named \"c\"" },
		{ "current-context: c\ncontexts: [{name: c, context: {cluster: k}}]", "no cluster named \"k\"" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		json_auto_t *merged = json_object();
		g_autoptr(GError) error = NULL;

		g_assert_false(merge(merged, "/k", cases[i][0], &error) && kubeconfig_choose(merged, NULL, &error));
		g_assert_nonnull(strstr(error->message, cases[i][1]));
		g_assert_null(strstr(error->message, "s3cr3t"));
	}
}

static void test_plugin_answers(void)
{
	static const char *const cases[][2] = {
		{ "\"token\": \"t\", \"expirationTimestamp\": \"1970-01-01T01:00:02+01:00\"", NULL },
		{ "\"token\": \"t\", \"expirationTimestamp\": \"soon\"", "no time" },
		{ "\"clientKeyData\": \"k\"", "only one of" },
		{ "", "neither" },
	};
	json_auto_t *plugin = json_pack("{ss}", "apiVersion", "v1");

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GString) output = g_string_new(NULL);
		g_autoptr(GError) error = NULL;
		gint64 expiry;

		g_string_printf(output, "{\"kind\": \"ExecCredential\", \"apiVersion\": \"v1\", \"status\": {%s}}",
				cases[i][0]);
		json_auto_t *status = plugin_parse(plugin, output, &expiry, &error);

		if (cases[i][1])
			g_assert_true(!status && strstr(error->message, cases[i][1]));
		else
			g_assert_true(status && expiry == 2L * G_USEC_PER_SEC);
	}
}

static void test_handshake(void)
{
	g_auto(BoxFetchReply) reply = { 0 };

	/* The key and its proof are RFC 6455's. */
	channels_parse_head("HTTP/1.1 101 Switching\r\nsec-websocket-ACCEPT: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"
			    "Sec-WebSocket-Protocol: v5.channel.k8s.io\r\n\r\n",
			    &reply);
	g_assert_true(channels_are_accepted(&reply, "dGhlIHNhbXBsZSBub25jZQ=="));
	g_assert_false(channels_are_accepted(&reply, "another"));
}

static void test_channels(void)
{
	struct channels channels;

	channels_init(&channels);
	TAKE(&channels, "\1");
	TAKE(&channels, "\1out");
	TAKE(&channels, "\2no\033[2J\n");
	TAKE(&channels, "\3{\"status\": \"Failure\", \"message\": ");
	g_assert_null(channels_complaint(&channels));
	TAKE(&channels, "\3\"exit code 7\"}");
	g_autofree char *complaint = channels_complaint(&channels);

	g_assert_true(strstr(complaint, "7: no") && !strchr(complaint, '\033'));
	g_assert_cmpstr(channels.output->str, ==, "out");
	channels_clear(&channels);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/kubernetes/first-file-wins", test_first_file_wins);
	g_test_add_func("/kubernetes/bad-kubeconfigs", test_bad_kubeconfigs);
	g_test_add_func("/kubernetes/plugin-answers", test_plugin_answers);
	g_test_add_func("/kubernetes/handshake", test_handshake);
	g_test_add_func("/kubernetes/channels", test_channels);
	return g_test_run();
}
