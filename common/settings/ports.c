#include "common/settings/ports.h"

#include <arpa/inet.h>

#define FORM_HINT "write [[ADDRESS:]HOSTPORT:]PORT, such as 8000, 8080:8000 or '[::1]:8080:8000'"

/* Cuts the last part off the text. */
static bool take_number(char *text, int least, int *number, bool *more)
{
	char *colon = strrchr(text, ':');
	guint64 value = 0;
	bool valid = g_ascii_string_to_unsigned(colon ? colon + 1 : text, 10, least, G_MAXUINT16, &value, NULL);

	*number = (int)value;
	*more = colon != NULL;
	if (colon)
		*colon = '\0';
	return valid;
}

static bool take_address(char *text, struct box_port *port)
{
	bool bracketed = *text == '[' && g_str_has_suffix(text, "]");
	int family = bracketed ? AF_INET6 : AF_INET;
	struct in6_addr address;

	if (bracketed)
		text[strlen(text) - 1] = '\0';
	return g_ascii_strcasecmp(text, "localhost") == 0 ||
	       (inet_pton(family, text + bracketed, &address) == 1 &&
		inet_ntop(family, &address, port->host_address, sizeof(port->host_address)));
}

bool box_port_parse(const char *text, struct box_port *port, GError **error)
{
	g_autofree char *rest = g_strdup(text);
	bool more;

	*port = (struct box_port){ .host_address = "127.0.0.1" };
	if (!take_number(rest, 1, &port->port, &more))
		return box_fail(error, BOX_USAGE, FORM_HINT, "\"%.100s\" does not end in a port from 1 to 65535", text);
	if (more && !take_number(rest, 0, &port->host_port, &more))
		return box_fail(error, BOX_USAGE, FORM_HINT, "the host's port in \"%.100s\" is not from 0 to 65535",
				text);
	return !more || take_address(rest, port) ||
	       box_fail(error, BOX_USAGE, FORM_HINT, "\"%.100s\" does not start with an IP address", text);
}

bool box_ports_check(char *const *texts, GError **error)
{
	struct box_port port;

	for (; texts && *texts; texts++)
		if (!box_port_parse(*texts, &port, error))
			return false;
	return true;
}

char *box_port_authority(const struct box_port *port)
{
	return g_strdup_printf(strchr(port->host_address, ':') ? "[%s]:%d" : "%s:%d", port->host_address,
			       port->host_port);
}

bool box_ports_include(char *const *texts, int port)
{
	struct box_port rule;

	for (; texts && *texts; texts++)
		if (box_port_parse(*texts, &rule, NULL) && rule.port == port)
			return true;
	return false;
}

void box_ports_add(char ***texts, const char *text)
{
	guint count = *texts ? g_strv_length(*texts) : 0;

	if (count > 0 && g_strv_contains((const char *const *)*texts, text))
		return;
	*texts = g_renew(char *, *texts, count + 2);
	(*texts)[count] = g_strdup(text);
	(*texts)[count + 1] = NULL;
}
