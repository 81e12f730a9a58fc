/*
 * The keeper owns one sandbox: its limits, its idle timer, its commands and the clean-up. It trusts its clients, which
 * are the same user, and distrusts box-init. It has one thread, because backends clone it.
 */
#pragma once

#include "box-exec/backends/backend.h"
#include "box-exec/limits/disk/reserve.h"
#include "box-exec/limits/disk/watch.h"
#include "common/client/link.h"

struct client {
	struct box_link *link;
	json_t *request;
	struct record *record; /* until its command has started */
	bool awaits_spawn, awaits_end, replied;
	struct command *command;   /* whose streams it has */
	struct process *awaited;   /* whose end it waits for */
	struct log_reader *reader; /* while it reads a named process's logs */
};

struct command {
	guint32 channel;
	struct client *client;   /* NULL: the output is a named process's to hold, or is dropped */
	struct process *process; /* NULL unless it has a name */
	size_t unacknowledged[3];
	gint64 started, ended; /* monotonic; `ended` is 0 while it runs */
	guint deadline, escalation;
	int last_signal; /* of those that end it */
	bool ending, timed_out, overlapped;
	struct limit_hits hits_before;
	struct box_hits reported_hits;
	const char *limit_hit;
	char *disk_notice; /* whom the disk's reserve has stopped, and why; may be NULL */
	json_t *refusals;  /* for each HOST:PORT that the proxy refused, the rule that would allow it; may be NULL */
	struct box_exit exit;
	guint64 awaited_walk; /* of the disk watch, for its start or its result; else 0 */
	GByteArray *held;     /* its frames for box-init, while its start waits */
	bool began_frozen, hit_disk, drained;
	struct record *record; /* NULL once it has been logged, or with the log off */
};

struct keeper {
	struct sandbox sandbox;
	struct box_link *init;        /* NULL until the sandbox has started */
	json_t *enforcement;          /* from the backend's describe */
	struct disk_watch *disk;      /* NULL without a cap */
	struct disk_reserve *reserve; /* may be NULL */
	char *disk_notice;            /* about a background job, for the next result; may be NULL */
	guint64 tag;
	GHashTable *commands; /* by channel */
	GList *clients;
	gint64 created_at, last_used_at;
	GError *end; /* once set, why the keeper is ending */
};

extern struct keeper keeper;

/* main.c */

/* The main function of `box-exec --keeper`. */
int keeper_main(void);
bool keeper_start(const json_t *spec, GError **error);
/* Ends the keeper at the next turn of its loop. Commands fail with this cause. */
void keeper_end(const char *hint, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Notes a use, or that a command has started or finished, and sets the idle timer accordingly. */
void keeper_touch(void);
/* Brings the session's record up to date, if it has one. */
bool keeper_save(GError **error);

/* client.c */

void client_add(int fd);
/* Sends the reply, which it takes over, or the error. The client stays until it closes the connection. */
void client_reply(struct client *client, json_t *reply);
void client_fail(struct client *client, const GError *error);
/* Answers those that the end of the sandbox concerns, and drops the others, which will try again. */
void clients_say_goodbye(void);

/* request.c */

/* Serves client->request. `launch` is given if request_has_launch said so. */
void request_serve(struct client *client, struct box_launch *launch);
bool request_has_launch(const json_t *request);

/* record.c: the audit log. A record may be NULL. */

struct record *record_new(const json_t *request, const struct box_launch *launch);
void record_free(struct record *record);
void record_refusal(const struct record *record, const GError *error);
/* A named process may run for days, so its start has a line too. */
void record_start(const struct record *record);
void record_end(struct command *command);
/* For the commands that the end of the sandbox cuts short. */
void record_end_all(void);

/* network.c: all of these do nothing for a sandbox that has no proxy */

bool network_start(GError **error);
void network_stop(void);
/* Gives a command the proxy variables. */
void network_prepare(struct box_launch *launch);
/* Catches up with what the proxy has reported. */
void network_take_decisions(void);
/* Sets "refused_hosts" and, if there are any, the sentence "refusal". */
void network_describe_refusals(const struct command *command, json_t *result);

/* directories.c */

/* Notes which directories the session's workspace and mounts are. Call it again when a mount has been added. */
void directories_hold(void);
/*
 * Fails if the workspace's path, or that of a mount that is `wanted`, now leads to another directory, and sets *moved
 * if one is at a new path. With `by_path`, for the file tools, so it is for each mount in the workspace.
 */
bool directories_follow(const struct box_spec *wanted, bool by_path, bool *moved, GError **error);

/* disk.c */

extern const struct disk_handlers disk_handlers;
/* For disk_reserve_new. */
void disk_on_stopped(guint64 tag, const char *why);

/* python.c */

/* Gives a command the Python environments of the skills that it mentions, and of those `named`. */
void python_prepare(struct box_launch *launch, const json_t *named);

/* command.c */

extern const struct box_link_handlers init_handlers;

struct command *command_start(struct box_launch *launch, double timeout_sec, GError **error);
/* Passes on one of a client's frames. Returns false if it is not about a command. */
bool command_take_frame(struct command *command, const struct box_frame *frame, const char *payload);
/* Lets box-init send more, as far as the output has been taken. */
void command_grant_credit(struct command *command);
/* Signals the tree, with 0 for none, and goes on to TERM and KILL while it lives. */
void command_end(struct command *command, int signal);
/* Goes on with a command whose awaited walk is over. It may be freed. */
void command_resume(struct command *command);
json_t *command_result(const struct command *command);
json_t *command_reply(const struct command *command);
void command_free(struct command *command);

/* logs.c */

/* Sends a reader what it can take, and its reply if that is due. */
void logs_advance(struct client *client);
void logs_drop_reader(struct client *client);

/* process.c: commands that have a name, and outlive their clients */

struct command *process_start(const json_t *request, struct box_launch *launch, GError **error);
bool process_attach(struct client *client, const char *name, GError **error);
bool process_logs(struct client *client, const char *name, GError **error);
bool process_kill(struct client *client, const char *name, GError **error);
void process_take_output(struct process *process, int stream, const char *bytes, size_t length);
size_t process_held_output(const struct process *process);
void process_finish(struct process *process);
json_t *processes_describe(void);
void processes_free(void);
