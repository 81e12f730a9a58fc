#include "common/settings/hosts.h"
#include "common/base/text.h"

#include <arpa/inet.h>

#define RULE_HINT "write a name, *.NAME or an IP address, with :PORT unless that is 80 or 443"

enum {
	LONGEST_LABEL = 63
};

struct range {
	const char *first;
	int bits;
};

/* From IANA's registries of special-purpose addresses, with multicast. */
static const struct range special[] = {
	{ "0.0.0.0", 8 },      { "10.0.0.0", 8 },     { "100.64.0.0", 10 }, { "127.0.0.0", 8 },
	{ "169.254.0.0", 16 }, { "172.16.0.0", 12 },  { "192.0.0.0", 24 },  { "192.0.2.0", 24 },
	{ "192.88.99.0", 24 }, { "192.168.0.0", 16 }, { "198.18.0.0", 15 }, { "198.51.100.0", 24 },
	{ "203.0.113.0", 24 }, { "224.0.0.0", 3 },    { "2001::", 23 },     { "2001:db8::", 32 },
	{ "3fff::", 20 },
};
static const struct range global[] = { { "0.0.0.0", 0 }, { "2000::", 3 } };
/* NAT64 and 6to4: an IPv4 address follows the prefix. */
static const struct range carriers[] = { { "64:ff9b::", 96 }, { "2002::", 16 } };
/* Most clouds use a link-local address. The others are Azure's, Alibaba's, Oracle's, Amazon's and Google's. */
static const struct range metadata[] = {
	{ "169.254.0.0", 16 }, { "fe80::", 10 },     { "168.63.129.16", 32 }, { "100.100.100.200", 32 },
	{ "192.0.0.192", 32 }, { "fd00:ec2::", 32 }, { "fd20:ce::254", 128 },
};

static bool within(int family, const guint8 *address, const struct range *range)
{
	guint8 first[sizeof(struct in6_addr)];
	int whole = range->bits / 8, rest = range->bits % 8;

	return inet_pton(family, range->first, first) == 1 && memcmp(address, first, whole) == 0 &&
	       (rest == 0 || (address[whole] ^ first[whole]) >> (8 - rest) == 0);
}

struct box_endpoint box_endpoint_carried(const struct box_endpoint *endpoint)
{
	struct box_endpoint carried = *endpoint;
	guint8 address[sizeof(struct in6_addr)];

	if (inet_pton(AF_INET6, endpoint->host, address) == 1)
		for (const struct range *range = carriers; range < carriers + G_N_ELEMENTS(carriers); range++)
			if (within(AF_INET6, address, range))
				inet_ntop(AF_INET, address + range->bits / 8, carried.host, sizeof(carried.host));
	return carried;
}

static bool is_in(const struct box_endpoint *endpoint, const struct range *ranges, size_t count)
{
	int family = strchr(endpoint->host, ':') ? AF_INET6 : AF_INET;
	guint8 address[sizeof(struct in6_addr)];

	if (inet_pton(family, endpoint->host, address) == 1)
		for (size_t i = 0; i < count; i++)
			if (within(family, address, &ranges[i]))
				return true;
	return false;
}

bool box_endpoint_is_metadata(const struct box_endpoint *endpoint)
{
	struct box_endpoint address = box_endpoint_carried(endpoint);

	return is_in(&address, metadata, G_N_ELEMENTS(metadata));
}

bool box_endpoint_is_public(const struct box_endpoint *endpoint)
{
	struct box_endpoint address = box_endpoint_carried(endpoint);

	return is_in(&address, global, G_N_ELEMENTS(global)) && !is_in(&address, special, G_N_ELEMENTS(special)) &&
	       !box_endpoint_is_metadata(&address);
}

bool box_endpoint_is_loopback(const struct box_endpoint *endpoint)
{
	return g_str_equal(endpoint->host, "localhost") || g_str_equal(endpoint->host, "::1") ||
	       (endpoint->is_address && g_str_has_prefix(endpoint->host, "127."));
}

static bool respell_address(char *host, size_t size)
{
	struct in6_addr address;

	if (inet_pton(AF_INET, host, &address) == 1)
		return true;
	if (inet_pton(AF_INET6, host, &address) != 1)
		return false;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return inet_ntop(AF_INET, &address.s6_addr32[3], host, size) != NULL;
	return inet_ntop(AF_INET6, &address, host, size) != NULL;
}

static bool is_number(const char *label)
{
	if (g_str_has_prefix(label, "0x"))
		return !label[2 + strspn(label + 2, G_CSET_DIGITS "abcdef")];
	return !label[strspn(label, G_CSET_DIGITS)];
}

static bool is_name(const char *label)
{
	for (;;) {
		size_t length = strspn(label, G_CSET_a_2_z G_CSET_DIGITS "-_");

		if (length == 0 || length > LONGEST_LABEL || *label == '-')
			return false;
		if (label[length] != '.')
			return !label[length] && !is_number(label);
		label += length + 1;
	}
}

bool box_endpoint_set(struct box_endpoint *endpoint, const char *host, size_t length, int port)
{
	*endpoint = (struct box_endpoint){ .port = port };
	if (length > 0 && host[length - 1] == '.')
		length--;
	if (length > BOX_LONGEST_HOST || memchr(host, '\0', length))
		return false;
	for (size_t i = 0; i < length; i++)
		endpoint->host[i] = g_ascii_tolower(host[i]);
	endpoint->is_address = respell_address(endpoint->host, sizeof(endpoint->host));
	return endpoint->is_address || is_name(endpoint->host);
}

char *box_endpoint_text(const struct box_endpoint *endpoint)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, strchr(endpoint->host, ':') ? "[%s]" : "%s", endpoint->host);
	if (endpoint->port)
		g_string_append_printf(text, ":%d", endpoint->port);
	return g_string_free(text, FALSE);
}

/* Returns what is wrong with the rule, or NULL. */
static const char *read_rule(const char *text, struct box_host_rule *rule)
{
	rule->wildcard = g_str_has_prefix(text, "*.");
	const char *host = text + (rule->wildcard ? 2 : 0), *end = strchrnul(host, ':'), *rest = end;
	guint64 port = 0;

	if (strchr(text, '/'))
		return "it is a URL, a path or a range";
	if (strchr(host, '*'))
		return "a * can only stand first, before a dot and a name";
	if (!g_str_is_ascii(text))
		return "an international name needs its xn-- form";
	if (*host == '[') {
		end = strchr(++host, ']');
		if (!end || !memchr(host, ':', end - host))
			return "brackets must enclose an IPv6 address";
		rest = end + 1;
	} else if (*end && strchr(end + 1, ':')) {
		rest = end = strchr(host, '\0');
	}
	if (*rest && (*rest != ':' || !g_ascii_string_to_unsigned(rest + 1, 10, 1, G_MAXUINT16, &port, NULL)))
		return "the port must be a number from 1 to 65535";
	if (!box_endpoint_set(&rule->endpoint, host, end - host, (int)port))
		return "the host is neither a name nor an IP address in its usual form";
	return rule->wildcard && rule->endpoint.is_address ? "a * cannot stand before an address" : NULL;
}

bool box_host_rule_parse(const char *text, struct box_host_rule *rule, GError **error)
{
	const char *fault = read_rule(text, rule);

	return !fault || box_fail(error, BOX_USAGE, RULE_HINT, "\"%.300s\" is not HOST[:PORT]: %s", text, fault);
}

char **box_host_rules_normalise(char *const *texts, GError **error)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(g_free);
	struct box_host_rule rule;

	if (g_strv_length((char **)texts) > BOX_MOST_HOST_RULES) {
		box_fail(error, BOX_USAGE, "cover several names with *.NAME", "there are more than %d hosts",
			 BOX_MOST_HOST_RULES);
		return NULL;
	}
	for (; *texts; texts++) {
		if (!box_host_rule_parse(*texts, &rule, error))
			return NULL;
		g_autofree char *endpoint = box_endpoint_text(&rule.endpoint);
		g_autofree char *text = g_strconcat(rule.wildcard ? "*." : "", endpoint, NULL);

		if (!g_ptr_array_find_with_equal_func(rules, text, g_str_equal, NULL))
			g_ptr_array_add(rules, g_steal_pointer(&text));
	}
	g_ptr_array_sort(rules, box_compare_strings);
	g_ptr_array_add(rules, NULL);
	return (char **)g_ptr_array_free(g_steal_pointer(&rules), FALSE);
}

static bool matches(const struct box_host_rule *rule, const struct box_endpoint *asked)
{
	const struct box_endpoint *listed = &rule->endpoint;
	size_t length = strlen(asked->host), suffix = strlen(listed->host);

	if (listed->port ? listed->port != asked->port : asked->port != 80 && asked->port != 443)
		return false;
	if (!rule->wildcard)
		return g_str_equal(listed->host, asked->host);
	return length > suffix && asked->host[length - suffix - 1] == '.' &&
	       g_str_has_suffix(asked->host, listed->host);
}

bool box_host_rules_list(char *const *rules, const struct box_endpoint *endpoint)
{
	struct box_host_rule rule;

	for (; *rules; rules++)
		if (!read_rule(*rules, &rule) && matches(&rule, endpoint))
			return true;
	return false;
}

static bool lists_on_port(char *const *rules, const struct box_host_rule *other, int port)
{
	struct box_endpoint asked = other->endpoint;

	asked.port = port;
	/* As a name, *.HOST matches only a wildcard that is as wide or wider. */
	if (other->wildcard &&
	    g_snprintf(asked.host, sizeof(asked.host), "*.%s", other->endpoint.host) > BOX_LONGEST_HOST)
		return false;
	return box_host_rules_list(rules, &asked);
}

bool box_host_rules_cover(char *const *rules, char *const *others)
{
	struct box_host_rule other;

	for (; *others; others++) {
		if (read_rule(*others, &other))
			return false;
		int port = other.endpoint.port;

		if (!lists_on_port(rules, &other, port ? port : 80) || !lists_on_port(rules, &other, port ? port : 443))
			return false;
	}
	return true;
}

bool box_host_rules_admit(char *const *rules, const struct box_endpoint *address)
{
	return box_endpoint_is_public(address) || box_host_rules_list(rules, address);
}
