#include "common/settings/hosts.h"

static struct box_endpoint endpoint(const char *host, int port)
{
	struct box_endpoint result;

	g_assert_true(box_endpoint_set(&result, host, strlen(host), port));
	return result;
}

static void test_normalising(void)
{
	static const char *const cases[][2] = {
		{ "Example.ORG.", "example.org" },
		{ "*.Example.org.:8443", "*.example.org:8443" },
		{ "b.test a.test A.test.", "a.test b.test" },
		{ "my_host:080", "my_host:80" },
		{ "10.0.0.1:22", "10.0.0.1:22" },
		{ "2001:DB8:0::1", "[2001:db8::1]" },
		{ "[0:0:0:0:0:0:0:1]:81", "[::1]:81" },
		{ "[::ffff:7f00:1]:81", "127.0.0.1:81" },
		{ "1password.test", "1password.test" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(GStrv) given = g_strsplit(cases[i][0], " ", -1);
		g_auto(GStrv) rules = box_host_rules_normalise(given, NULL);
		g_auto(GStrv) again = box_host_rules_normalise(rules, NULL);
		g_autofree char *text = g_strjoinv(" ", rules);

		g_assert_cmpstr(text, ==, cases[i][1]);
		g_assert_cmpstrv(again, rules);
	}
}

static void test_malformed(void)
{
	g_auto(GStrv) cases = g_strsplit(
		"|.|*|*.|*a.test|a.*.test|*.*.test|.a.test|a..test|a.test..|a b|-a.test|a,b|u@a.test|a.test:|"
		"a.test:0|a.test:65536|a.test:+80|a.test:http|a.test:80:81|:80|http://a.test|10.0.0.0/8|"
		"*.10.0.0.1|127.1|2130706433|0x7f000001|0x7f.0.0.1|0177.0.0.1|127.0.0.01|1.2.3.256|1.2.3.4.5|"
		"[::1|[::1]80|[a.test]|[10.0.0.1]|fe80::1%eth0|b\xc3\xbc.test|a.test\n",
		"|", -1);
	g_autofree char *label = g_strnfill(64, 'a'), *name = g_strnfill(300, 'a');
	struct box_host_rule rule;

	for (char **text = cases; *text; text++) {
		g_autoptr(GError) error = NULL;

		if (box_host_rule_parse(*text, &rule, &error))
			g_error("\"%s\" was accepted", *text);
		g_assert_nonnull(strstr(error->message, *text));
	}
	g_assert_false(box_host_rule_parse(label, &rule, NULL));
	g_assert_false(box_host_rule_parse(name, &rule, NULL));
	g_assert_false(box_endpoint_set(&rule.endpoint, "a.test\0.b.test", 14, 80));
}

static void test_matching(void)
{
	char *rules[] = { "a.test", "*.b.test", "c.test:8080", "10.0.0.1:22", "[fd00::1]", NULL };
	static const struct {
		const char *host;
		int port;
		bool listed;
	} cases[] = {
		{ "a.test", 80, true },          { "A.Test.", 443, true },   { "a.test", 8080, false },
		{ "x.a.test", 80, false },       { "xa.test", 80, false },   { "a.test.x", 80, false },
		{ "x.b.test", 443, true },       { "x.y.b.test", 80, true }, { "b.test", 80, false },
		{ "xb.test", 80, false },        { "x.b.test", 22, false },  { "c.test", 8080, true },
		{ "c.test", 443, false },        { "10.0.0.1", 22, true },   { "10.0.0.1", 80, false },
		{ "::ffff:10.0.0.1", 22, true }, { "FD00:0::1", 443, true }, { "fd00::2", 443, false },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct box_endpoint asked = endpoint(cases[i].host, cases[i].port);

		if (box_host_rules_list(rules, &asked) != cases[i].listed)
			g_error("%s port %d is judged wrongly", cases[i].host, cases[i].port);
	}
}

static void check_addresses(const char *list, bool is_public)
{
	g_auto(GStrv) hosts = g_strsplit(list, " ", -1);

	for (char **host = hosts; *host; host++) {
		struct box_endpoint address = endpoint(*host, 443), other_port = endpoint(*host, 22);

		if (box_host_rules_admit((char *[]){ "a.test", NULL }, &address) != is_public)
			g_error("%s is judged wrongly", *host);
		g_assert_true(box_host_rules_admit((char *[]){ *host, NULL }, &address));
		g_assert_true(box_host_rules_admit((char *[]){ *host, NULL }, &other_port) == is_public);
	}
}

static void test_addresses(void)
{
	check_addresses("0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.255 10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 "
			"192.168.0.1 169.254.0.1 169.254.255.255 100.64.0.0 100.127.255.255 192.0.0.1 198.18.0.1 "
			"198.19.255.255 224.0.0.1 239.255.255.255 240.0.0.1 255.255.255.255 "
			":: ::1 fe80::1 febf::1 fec0::1 fc00::1 fdff::1 ff02::1 100::1 2001:db8::1 2001::1 "
			"::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 ::ffff:0:a00:1 64:ff9b::10.0.0.1 64:ff9b::7f00:1 "
			"64:ff9b:1::1 2002:7f00:1:: 2002:c0a8:101::1",
			false);
	check_addresses("1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 "
			"169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 "
			"223.255.255.255 2001:200::1 2a00::1 ::ffff:11.0.0.0 64:ff9b::11.0.0.0 2002:b00::1",
			true);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/hosts/normalising", test_normalising);
	g_test_add_func("/hosts/malformed", test_malformed);
	g_test_add_func("/hosts/matching", test_matching);
	g_test_add_func("/hosts/addresses", test_addresses);
	return g_test_run();
}
