#include "box-exec/network/names.h"

#include "box-exec/network/contract.h"

#include <arpa/inet.h>

enum {
	MOST_NAMES = 16384 /* beside the rules' own; far fewer than there are made-up addresses */
};

struct entry {
	GList link; /* in `recent`, unless its data is NULL */
	guint32 address;
	char name[];
};

static GMutex lock;
static GHashTable *entries; /* by address, in the host's byte order */
static GQueue recent;       /* those that may be forgotten, the longest unused first */

static struct entry *find(guint32 address)
{
	return g_hash_table_lookup(entries, GUINT_TO_POINTER(address));
}

static void refresh(struct entry *entry)
{
	if (!entry->link.data)
		return;
	g_queue_unlink(&recent, &entry->link);
	g_queue_push_tail_link(&recent, &entry->link);
}

static void forget(struct entry *entry)
{
	g_queue_unlink(&recent, &entry->link);
	g_hash_table_remove(entries, GUINT_TO_POINTER(entry->address));
}

static void add(const char *name, guint32 address, bool for_good)
{
	size_t size = strlen(name) + 1;
	struct entry *entry = g_malloc0(sizeof(*entry) + size);

	entry->address = address;
	memcpy(entry->name, name, size);
	g_hash_table_insert(entries, GUINT_TO_POINTER(address), entry);
	if (for_good)
		return;
	entry->link.data = entry;
	g_queue_push_tail_link(&recent, &entry->link);
	if (recent.length > MOST_NAMES)
		forget(recent.head->data);
}

static guint32 make_up(const char *name, bool for_good)
{
	for (unsigned attempt = 0;; attempt++) {
		guint32 address = proxy_made_up_address(name, attempt);
		struct entry *entry = find(address);

		if (!entry)
			add(name, address, for_good);
		else if (g_str_equal(entry->name, name))
			refresh(entry);
		else
			continue;
		return address;
	}
}

void names_begin(char *const *rules)
{
	struct box_host_rule rule;

	entries = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for (; *rules; rules++)
		if (box_host_rule_parse(*rules, &rule, NULL) && !rule.wildcard && !rule.endpoint.is_address)
			make_up(rule.endpoint.host, true);
}

struct in_addr names_make_up(const char *name)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);

	return (struct in_addr){ htonl(make_up(name, false)) };
}

bool names_note(const char *name, struct in_addr address)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
	struct entry *entry = find(ntohl(address.s_addr));

	if (proxy_is_made_up(ntohl(address.s_addr)))
		return false;
	if (entry)
		forget(entry);
	add(name, ntohl(address.s_addr), false);
	return true;
}

void names_recall(struct box_endpoint *endpoint)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);
	struct in_addr address;
	struct entry *entry = inet_pton(AF_INET, endpoint->host, &address) == 1 ? find(ntohl(address.s_addr)) : NULL;

	if (!entry)
		return;
	refresh(entry);
	box_endpoint_set(endpoint, entry->name, strlen(entry->name), endpoint->port);
	if (!proxy_is_made_up(entry->address))
		inet_ntop(AF_INET, &address, endpoint->chosen, sizeof(endpoint->chosen));
}
