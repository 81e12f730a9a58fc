/* The rules of --allow-host. Nothing here resolves a name or makes a connection. */
#pragma once

#include "common/base/error.h"

enum {
	BOX_LONGEST_HOST = 253,
	BOX_MOST_HOST_RULES = 1024,
};

/* A host in the one spelling that is compared: lower case, no trailing dot, an address as inet_ntop writes it. */
struct box_endpoint {
	char host[BOX_LONGEST_HOST + 1];
	bool is_address;
	int port;
	char chosen[sizeof("255.255.255.255")]; /* for a name that a command has resolved: the address that it took */
};

struct box_host_rule {
	struct box_endpoint endpoint; /* port 0 stands for 80 and 443 */
	bool wildcard;                /* the names beneath the host, and not the host itself */
};

/*
 * Takes a name or an address without brackets. It refuses numbers such as 0x7f.1, which resolvers read in different
 * ways, and turns an IPv4-mapped address into the IPv4 one.
 */
bool box_endpoint_set(struct box_endpoint *endpoint, const char *host, size_t length, int port);

/* HOST:PORT, or HOST for port 0, with an IPv6 address in brackets. */
char *box_endpoint_text(const struct box_endpoint *endpoint);

bool box_endpoint_is_loopback(const struct box_endpoint *endpoint);

/* The IPv4 address to which a NAT64 or 6to4 address leads, or else the endpoint itself. */
struct box_endpoint box_endpoint_carried(const struct box_endpoint *endpoint);

/* Whether it is an address at which a cloud may keep its machines' credentials. */
bool box_endpoint_is_metadata(const struct box_endpoint *endpoint);

/* Whether it is an address of the open internet, as is any IPv4 address that it carries. */
bool box_endpoint_is_public(const struct box_endpoint *endpoint);

bool box_host_rule_parse(const char *text, struct box_host_rule *rule, GError **error);

/* The rules in their one spelling, sorted and without repeats; NULL if one is malformed. */
char **box_host_rules_normalise(char *const *texts, GError **error);

/* Whether a rule names this host and port. */
bool box_host_rules_list(char *const *rules, const struct box_endpoint *endpoint);

/* Whether the rules name all that `others` do. */
bool box_host_rules_cover(char *const *rules, char *const *others);

/* Whether an address to which a listed name has resolved may be connected to. */
bool box_host_rules_admit(char *const *rules, const struct box_endpoint *address);
