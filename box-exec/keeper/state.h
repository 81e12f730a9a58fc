/* What the keeper's modules share. */
#pragma once

#include "box-exec/backends/backend.h"
#include "box-exec/limits/disk/quota.h"
#include "box-exec/limits/disk/reserve.h"
#include "box-exec/limits/disk/watch.h"
#include "common/client/link.h"

#define NEW_SESSION_HINT "the next command starts a new one"

/* Where a client has got to in a named process's logs. */
struct log_reader {
	struct logs *logs;
	guint64 asked_from, next, dropped;
	bool follows, wants_new, wants_text;
	guint timer;                 /* while it waits for output */
	guint pause_ms, pause_timer; /* having got some, it waits on until the output pauses for so long */
};

struct client {
	struct box_link *link;
	json_t *request;
	struct request *pending; /* until the request has been served */
	char *checkpoint;        /* the one that was saved for its request; may be NULL */
	char *checkpoint_gaps;   /* may be NULL */
	bool awaits_spawn, awaits_end, replied;
	struct command *command;   /* whose streams it has */
	struct process *awaited;   /* whose end it waits for */
	struct log_reader *reader; /* while it reads a named process's logs */
};

struct command {
	guint32 channel;
	struct client *client;     /* NULL: the output is a named process's to hold, or is dropped */
	struct process *process;   /* NULL unless it has a name */
	const struct ring *unread; /* a named process's output that holds it back until a client comes; may be NULL */
	size_t unacknowledged[3];
	gint64 started, ended; /* monotonic; `ended` is 0 while it runs */
	guint deadline, escalation;
	int last_signal; /* of those that end it */
	bool ending, timed_out, overlapped;
	struct limit_hits hits_before;
	struct disk_quota_mark quota_before;
	struct box_hits reported_hits;
	const char *limit_hit;
	char *disk_notice;    /* whom the disk's reserve has stopped, and why; may be NULL */
	bool tried_network;   /* and failed, while it was off */
	json_t *refusals;     /* for each HOST:PORT that the proxy refused, the rule that would allow it; may be NULL */
	GString *last_output; /* in a project; may be NULL */
	char *protection_notice; /* see protection.h; may be NULL */
	struct box_exit exit;
	guint64 awaited_walk; /* of the disk watch, for its start or its result; else 0 */
	GByteArray *held;     /* its frames for box-init, while its start waits */
	bool began_frozen, hit_disk, drained;
	struct audit_entry *audit; /* NULL once it has been logged, or with the log off */
};

struct keeper {
	struct sandbox sandbox;
	struct box_link *init;        /* NULL until the sandbox has started */
	json_t *enforcement;          /* from the backend's describe */
	struct disk_quota *quota;     /* may be NULL */
	struct disk_watch *disk;      /* NULL without a cap, or if the quota holds all of it */
	struct disk_reserve *reserve; /* may be NULL */
	char *disk_notice;            /* about a background job, for the next result; may be NULL */
	guint64 tag;
	GHashTable *commands; /* by channel */
	guint in_background;  /* how many of those are a model's background processes */
	GList *clients;
	gint64 created_at, last_used_at;
	bool request_waits; /* for the backend or a checkpoint, so the session is not idle */
	bool lost;          /* the stream from box-init has ended, and the backend is being asked why */
	GError *end;        /* once set, why the keeper is ending */
};

extern struct keeper keeper;

/* Ends the keeper at the next turn of its loop. Commands fail with this cause. */
void keeper_end(const char *hint, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* To box-init, whose sandbox is ended if too much piles up. */
void keeper_send(enum box_frame_type type, guint32 channel, const void *payload, size_t length);
