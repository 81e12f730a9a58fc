#include "box-langbot/sessions/grants.h"

#include "box-langbot/rpc/access.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/settings/config.h"

#define REFUSE(error, hint, ...) box_fail(error, BOX_PERMISSION_DENIED, hint, __VA_ARGS__)

struct terms {
	json_int_t revision, generation, sessions, processes;
	gint64 expires_at;
};

/* It stays when its grant has ended, or else an older revision could come back. */
struct record {
	char *tenant;
	struct terms terms;
	json_int_t revoked;
	guint timer; /* 0 once the grant has ended */
	grant_ended *ended;
};

static GHashTable *records;

static struct record *find(const char *tenant)
{
	return records && tenant ? g_hash_table_lookup(records, tenant) : NULL;
}

static struct record *provide(const char *tenant, grant_ended *ended, GError **error)
{
	struct record *record = find(tenant);

	if (record)
		return record;
	if (!records)
		records = g_hash_table_new(g_str_hash, g_str_equal);
	if (g_hash_table_size(records) >= box_config_int("limits.max_admission_records")) {
		REFUSE(error, "raise box.limits.max_admission_records",
		       "this server already knows the grants of %u workspaces, which is its limit",
		       g_hash_table_size(records));
		return NULL;
	}
	record = g_new(struct record, 1);
	*record = (struct record){ .tenant = g_strdup(tenant), .ended = ended };
	g_hash_table_insert(records, record->tenant, record);
	return record;
}

/* The timer does not follow a clock that is set forward. */
static bool is_live(const struct record *record)
{
	return record->timer && g_get_real_time() < record->terms.expires_at;
}

static void end(struct record *record)
{
	g_clear_handle_id(&record->timer, g_source_remove);
	record->ended(record->tenant);
}

static gboolean on_expiry(void *record)
{
	end(record);
	return G_SOURCE_REMOVE;
}

static bool read_number(const json_t *data, const char *key, int least, json_int_t *number, GError **error)
{
	*number = box_json_int(data, key);
	return (json_is_integer(json_object_get(data, key)) && *number >= least) ||
	       box_fail(error, BOX_BAD_ARGUMENT, NULL, "%s must be an integer of at least %d", key, least);
}

/* Those that it must have are checked first. Another might be a term that box would fail to keep. */
static bool check_size(const json_t *data, size_t fields, GError **error)
{
	return json_object_size(data) == fields ||
	       box_fail(error, BOX_BAD_ARGUMENT, "upgrade box", "the request has a field that box does not know");
}

static bool read_terms(const json_t *data, struct terms *terms, GError **error)
{
	g_autoptr(GDateTime) expiry = g_date_time_new_from_iso8601(box_json_string(data, "expires_at") ?: "", NULL);

	if (!expiry)
		return box_fail(error, BOX_BAD_ARGUMENT, NULL, "expires_at must be an ISO 8601 time with a time zone");
	terms->expires_at = g_date_time_to_unix(expiry) * G_USEC_PER_SEC + g_date_time_get_microsecond(expiry);
	return read_number(data, "entitlement_revision", 1, &terms->revision, error) &&
	       read_number(data, "execution_generation", 1, &terms->generation, error) &&
	       read_number(data, "max_sessions", 0, &terms->sessions, error) &&
	       read_number(data, "max_managed_processes", 0, &terms->processes, error) && check_size(data, 7, error);
}

static bool check_caps(const struct terms *terms, GError **error)
{
	if (terms->sessions > box_config_int("admission.max_sessions"))
		return REFUSE(error, NULL, "the grant exceeds box.admission.max_sessions");
	return terms->processes <= box_config_int("admission.max_managed_processes") ||
	       REFUSE(error, NULL, "the grant exceeds box.admission.max_managed_processes");
}

static bool check_lifetime(gint64 lifetime, GError **error)
{
	static const char hint[] = "check that box's clock and LangBot's agree";

	if (lifetime <= 0)
		return REFUSE(error, hint, "the grant has already expired");
	return lifetime <= box_config_int("admission.max_grant_ttl_sec") * G_USEC_PER_SEC ||
	       REFUSE(error, hint, "the grant outlives box.admission.max_grant_ttl_sec");
}

static bool check_succession(const struct record *record, const struct terms *next, GError **error)
{
	const struct terms *last = &record->terms;

	if (next->revision <= record->revoked)
		return REFUSE(error, NULL, "the grant's revision was revoked");
	if (next->revision < last->revision)
		return REFUSE(error, NULL, "the grant's revision is stale");
	if (next->generation < fence_generation(record->tenant))
		return REFUSE(error, NULL, "the grant's generation is stale");
	if (next->revision == last->revision &&
	    (next->sessions != last->sessions || next->processes != last->processes))
		return REFUSE(error, NULL, "the grant's limits changed without a new revision");
	return true;
}

static json_t *receipt_of(const struct terms *terms, const json_t *data)
{
	g_autofree char *expires_at = box_timestamp(terms->expires_at);

	return json_pack("{sb sO sI sI sI sI ss}", "installed", true, "workspace_uuid",
			 json_object_get(data, "workspace_uuid"), "execution_generation", terms->generation,
			 "entitlement_revision", terms->revision, "max_sessions", terms->sessions,
			 "max_managed_processes", terms->processes, "expires_at", expires_at);
}

json_t *grants_install(const char *tenant, const json_t *data, grant_ended *ended, GError **error)
{
	struct record *record = NULL;
	struct terms terms = { 0 };
	gint64 now = g_get_real_time();

	if (!read_terms(data, &terms, error) || !check_lifetime(terms.expires_at - now, error) ||
	    !check_caps(&terms, error) || !(record = provide(tenant, ended, error)) ||
	    !check_succession(record, &terms, error))
		return NULL;
	bool renews = is_live(record) && terms.generation == record->terms.generation;

	/* Two of LangBot's replicas may renew one grant, by clocks that differ. */
	if (renews && terms.revision == record->terms.revision)
		terms.expires_at = MAX(terms.expires_at, record->terms.expires_at);
	if (!renews || !terms.sessions)
		end(record);
	g_clear_handle_id(&record->timer, g_source_remove);
	record->terms = terms;
	record->timer = g_timeout_add((guint)MIN((terms.expires_at - now) / 1000 + 1, G_MAXUINT), on_expiry, record);
	return receipt_of(&terms, data);
}

json_t *grants_revoke(const char *tenant, const json_t *data, grant_ended *ended, GError **error)
{
	struct record *record = NULL;
	json_int_t revision;

	if (!read_number(data, "entitlement_revision", 1, &revision, error) || !check_size(data, 3, error) ||
	    !(record = provide(tenant, ended, error)))
		return NULL;
	if (revision < MAX(record->terms.revision, record->revoked)) {
		REFUSE(error, NULL, "the revocation's revision is stale");
		return NULL;
	}
	record->revoked = revision;
	end(record);
	return json_pack("{sb sO sI}", "revoked", true, "workspace_uuid", json_object_get(data, "workspace_uuid"),
			 "entitlement_revision", revision);
}

bool grants_check(const char *tenant, json_int_t generation, GError **error)
{
	const struct record *record = find(tenant);

	if (!record || !record->terms.revision)
		return REFUSE(error, NULL, "this workspace has no grant");
	if (record->terms.revision <= record->revoked)
		return REFUSE(error, NULL, "this workspace's grant was revoked");
	if (!is_live(record))
		return REFUSE(error, NULL, "this workspace's grant has expired");
	if (generation != record->terms.generation || generation != fence_generation(tenant))
		return REFUSE(error, NULL, "this workspace's grant is for another generation");
	if (!record->terms.sessions)
		return REFUSE(error, NULL, "this workspace's grant allows no session");
	return check_caps(&record->terms, error);
}

void grants_stop(void)
{
	g_autoptr(GList) all = records ? g_hash_table_get_values(records) : NULL;

	for (const GList *link = all; link; link = link->next)
		end(link->data);
}

const char *grants_error_class(const GError *error)
{
	return box_error_is(error, BOX_PERMISSION_DENIED) ? "BoxAdmissionError" : "BoxValidationError";
}
