/* The rules of --secret, NAME@HOST[:PORT], which hold no value. */
#pragma once

#include "common/settings/hosts.h"

enum {
	BOX_LONGEST_SECRET_NAME = 128,
	BOX_MOST_SECRETS = 64,
};

struct box_secret_rule {
	char name[BOX_LONGEST_SECRET_NAME + 1];
	struct box_endpoint endpoint; /* port 0 stands for 80 and 443 */
};

bool box_secret_rule_parse(const char *text, struct box_secret_rule *rule, GError **error);

/* The rules in their one spelling, sorted and without repeats; NULL if one is malformed. */
char **box_secret_rules_normalise(char *const *texts, GError **error);
