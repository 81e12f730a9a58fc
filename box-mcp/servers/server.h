/*
 * A server's record: "command" (an array), "env" (an object), "options" (by their long names), the values of any
 * "secrets" that those name, and the "path" and "directory" of whoever described it.
 */
#pragma once

#include "common/options/flags.h"
#include "common/spec/launch.h"
#include "common/spec/spec.h"

/* In place of the shared rows for -s and -w, since the caller's variables are not meant for a stranger's server. */
extern const GOptionEntry server_placement_options[];
extern const GOptionEntry server_hosting_options[];

#define SERVER_OPTIONS server_placement_options, box_profile_options, box_sandbox_options, box_run_options

/* A record of a command and the options that were given, with the host's paths made absolute. */
json_t *server_from_flags(const struct box_flags *flags, char *const *command, GError **error);

/* The same, where --image without a command means that image's entry point. */
json_t *server_from_command_line(const struct box_flags *flags, char *const *command, GError **error);

/* Checks a record's options, as starting it would, and warns of the paths that it will not see. */
bool server_check(const char *name, const json_t *server, const char *tenant_flag, GError **error);

/* Whether two records differ in no more than who described them. */
bool server_same(const json_t *one, const json_t *other);

/* What a server can reach beyond its own home and cache, and the network of `bound`. In doubt, everything. */
struct server_rights {
	bool writes, network;
};

struct server_rights server_rights(const json_t *server, const char *tenant_flag, const struct box_spec *bound);

bool server_forget_home(const char *name, const char *tenant_flag, GError **error);

/*
 * The sandbox and the command for a server, with its toolchain, its home and its cache mounted. The spec names a
 * session only if the server shares an agent's. The caller frees *spec and clears *launch.
 */
bool server_prepare(const char *name, const json_t *server, struct box_spec **spec, struct box_launch *launch,
		    const char *tenant_flag, GError **error);

/* Names the arguments that mean the host's paths or services and are out of reach inside, and the flags that would
 * help; or NULL. */
char *server_hidden_paths(const json_t *server, const struct box_spec *spec, const struct box_launch *launch);

/* How long a server may take to start, and to answer one request. */
double server_start_timeout_sec(const json_t *server);
double server_call_timeout_sec(const json_t *server);
