#include "box-langbot/rpc/access.h"

#include "box-langbot/rpc/peer.h"
#include "common/base/token.h"
#include "common/settings/config.h"
#include "common/settings/history.h"
#include "common/settings/layout.h"

#include <string.h>

#define TOKEN_VARIABLE "LANGBOT_BOX_CONTROL_TOKEN"
#define INSTANCE_VARIABLE "LANGBOT_BOX_TRUSTED_INSTANCE_UUID"

enum {
	MIN_TOKEN = 32,
	MAX_INSTANCE = 128,
	MAX_WORKSPACE = 256,
	NAMESPACE_DIGITS = 24,
};

static char *control_token, *trusted_instance;
static bool admits_anyone;
static GHashTable *generations;

static char *trimmed_variable(const char *name)
{
	const char *value = g_getenv(name);

	return g_strstrip(g_strdup(value ? value : ""));
}

bool access_start(bool insecure, GError **error)
{
	g_autofree char *token = trimmed_variable(TOKEN_VARIABLE);
	g_autofree char *instance = trimmed_variable(INSTANCE_VARIABLE);

	admits_anyone = insecure;
	generations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	if (*token && (strlen(token) < MIN_TOKEN || strpbrk(token, " \t\n\v\f\r")))
		return box_fail(error, BOX_BAD_CONFIG, "`openssl rand -hex 32` makes one",
				"$" TOKEN_VARIABLE " must have at least %d characters, and no white space", MIN_TOKEN);
	control_token = *token ? g_strdup(token) : NULL;
	/* Nothing that the server starts has a use for it. */
	g_unsetenv(TOKEN_VARIABLE);
	if (!*instance || access_pin_instance(instance, error))
		return true;
	g_prefix_error(error, "$" INSTANCE_VARIABLE ": ");
	return box_refine(error, BOX_BAD_CONFIG, NULL);
}

bool access_has_token(void)
{
	return control_token != NULL;
}

bool access_admit(const char *token, int fd, GError **error)
{
	if (control_token)
		return (token && box_token_equal(control_token, token)) ||
		       box_fail(error, BOX_PERMISSION_DENIED, "give LangBot the server's $" TOKEN_VARIABLE,
				"its control token is %s", token ? "wrong" : "missing");
	return admits_anyone || peer_check_trusted(fd, error) ||
	       box_refine(error, BOX_PERMISSION_DENIED,
			  "if it is LangBot, give both the same $" TOKEN_VARIABLE ", or run both as one user");
}

const char *access_instance(void)
{
	return trusted_instance;
}

bool access_pin_instance(const char *instance, GError **error)
{
	size_t length = strspn(instance, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._:-");

	if (!g_ascii_isalnum(*instance) || instance[length] || length > MAX_INSTANCE)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL,
				"an instance id is a letter or digit, then up to %d of those and of . _ : -",
				MAX_INSTANCE - 1);
	if (!trusted_instance)
		trusted_instance = g_strdup(instance);
	return g_str_equal(instance, trusted_instance) ||
	       box_fail(error, BOX_PERMISSION_DENIED, "give each LangBot a server of its own",
			"this server belongs to LangBot instance %s, not to %s", trusted_instance, instance);
}

char *access_tenant(const char *workspace)
{
	g_autofree char *id = g_strstrip(g_strdup(workspace ? workspace : ""));

	if (!trusted_instance || !*id || !g_utf8_validate(id, -1, NULL) || g_utf8_strlen(id, -1) > MAX_WORKSPACE)
		return NULL;
	g_autoptr(GChecksum) sha256 = g_checksum_new(G_CHECKSUM_SHA256);

	g_checksum_update(sha256, (const guchar *)trusted_instance, (gssize)strlen(trusted_instance) + 1);
	g_checksum_update(sha256, (const guchar *)id, -1);
	return g_strdup_printf("ws-%.*s", NAMESPACE_DIGITS, g_checksum_get_string(sha256));
}

bool access_allow_untenanted(GError **error)
{
	g_autofree char *tenant = NULL;

	if (trusted_instance)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL,
				"this server has tenants, so a request needs a trusted Workspace context");
	if (box_choose_tenant(NULL, &tenant, NULL) && !tenant)
		return true;
	return box_fail(error, BOX_PERMISSION_DENIED, "upgrade LangBot, or give it another box.local.host_root",
			"the data in %s belongs to tenants, which a LangBot older than 4.10.7 cannot keep apart",
			box_config_string("local.host_root"));
}

json_int_t fence_generation(const char *tenant)
{
	const json_int_t *generation = g_hash_table_lookup(generations, tenant);

	return generation ? *generation : 0;
}

bool fence_observe(const char *tenant, json_int_t generation, GError **error)
{
	json_int_t current = fence_generation(tenant);

	if (generation < current)
		return box_fail(error, BOX_PERMISSION_DENIED, NULL, "Stale Box placement generation");
	/* Forgetting a tenant to make room would let its stale generations back in. */
	if (!current && g_hash_table_size(generations) >= box_config_int("limits.max_admission_records"))
		return box_fail(error, BOX_PERMISSION_DENIED, "raise box.limits.max_admission_records",
				"this server already knows %u workspaces, which is its limit",
				g_hash_table_size(generations));
	if (!current && !box_history_note_tenant(tenant, error))
		return false;
	if (generation > current)
		g_hash_table_insert(generations, g_strdup(tenant), g_memdup2(&generation, sizeof(generation)));
	return true;
}
