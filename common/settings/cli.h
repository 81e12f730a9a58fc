/* Subcommands as tables. Parsing and --help walk the same rows. */
#pragma once

#include "common/base/error.h"

enum {
	BOX_EXIT_FAILURE = 1,
	BOX_EXIT_MISUSE = 2,
	BOX_EXIT_TIMED_OUT = 124,
	BOX_EXIT_BOX_FAILED = 125,
};

/* Rows of an option table. Values stay bytes: GLib would convert a "string" through the locale. */
#define BOX_FLAG(name, letter, place, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_NONE, place, help, NULL \
	}
#define BOX_VALUE(name, letter, place, value, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_FILENAME, place, help, value \
	}
#define BOX_VALUES(name, letter, place, value, help) \
	{ \
		name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, place, help, value \
	}

/* Marks a row whose place is an offset into the values that box_cli_parse is given, in place of an address. */
#define BOX_OPTION_BY_OFFSET (1 << 16)

/* Where a row of either kind has its value. */
void *box_option_place(const GOptionEntry *row, const void *values);

#define BOX_ANY_NUMBER G_MAXINT

struct box_flags; /* see common/options/flags.h */

struct box_command {
	const char *name;      /* as typed after "box": "session list" */
	const char *arguments; /* for the usage line: "NAME..." */
	const char *summary;
	const GOptionEntry *options[9];
	int min_arguments, max_arguments;
	bool options_first;   /* the first argument ends the options, because the rest are another program's */
	bool keeps_separator; /* "--" stays among the arguments, because it divides two kinds of them */
	bool always_json;     /* as if --json were given, for the misuse of its verb too */
	int failure_status;   /* when set, the exit status of every error; else 1, or 2 for BOX_USAGE */
	/* Returns the exit status, unless it sets *error. The config is loaded by then. */
	int (*run)(const struct box_flags *flags, char **arguments, GError **error);
};

/* One run of a program. */
struct box_invocation {
	const struct box_command *const *commands; /* ends with NULL */
	const GOptionEntry *general_options;       /* of every command */
	const char *verb;
	bool lists_other_verbs;
	const struct box_command *command; /* NULL while only the verb of a group is known */
};

/* The verb's command with this word after the verb; with a NULL word, its first. */
const struct box_command *box_cli_find_command(const struct box_invocation *run, const char *word);

/* For a word such as "-s" or "--session". */
const GOptionEntry *box_cli_find_option(const struct box_invocation *run, const char *word);

/* Sets run->command and the options' values. Returns the other arguments, which the caller frees. */
char **box_cli_parse(struct box_invocation *run, char **argv, void *values, GError **error);

/* Fails unless there is a command, and it takes this many arguments. */
bool box_cli_check(const struct box_invocation *run, char **arguments, GError **error);

void box_cli_print_help(const struct box_invocation *run);

/* For the shells' completion: prints what the last word could become, each with a tab and a summary. */
void box_cli_complete(struct box_invocation *run, char **typed);
