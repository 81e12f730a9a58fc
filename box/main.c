/* box: finds the program for a verb and becomes it. Static and without GLib, because every command pays for its start.
 */
#include "common/base/program.h"

#include <errno.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	EXIT_MISUSE = 2,
	EXIT_BOX_FAILED = 125,
	MAX_SHOWN = 64
};

struct verb {
	const char *name, *program, *summary;
	int failure_status;
};

static const struct verb verbs[] = {
	{ "exec", "box-exec", "Run a command in a sandbox", EXIT_BOX_FAILED },
	{ "shell", "box-exec", "Open an interactive shell in a sandbox", EXIT_BOX_FAILED },
	{ "session", "box-exec", "List, show and stop sessions", EXIT_FAILURE },
	{ "fs", "box-fs", "Read, write, edit and search the workspace's files", EXIT_FAILURE },
	{ "checkpoint", "box-checkpoint", "Save the workspace, see what changed, and take it back", EXIT_FAILURE },
	{ "skill", "box-skill", "Install, list, activate and write skills", EXIT_FAILURE },
	{ "image", "box-image", "Pull, import, list and remove container images", EXIT_FAILURE },
	{ "mcp", "box-mcp", "Sandbox and host MCP servers, and serve box over MCP", EXIT_FAILURE },
	{ "langbot", "box-langbot", "Be the Box Runtime of a LangBot", EXIT_FAILURE },
	{ "call", NULL, "Carry out a model's call of a tool, from JSON to JSON", EXIT_FAILURE },
	{ "tools", "box-fs", "Print the JSON schemas of those tools", EXIT_FAILURE },
	{ "log", "box-exec", "Show what was run, changed, called and reached", EXIT_FAILURE },
	{ "doctor", "box-exec", "Find out what works on this machine, and how to fix the rest", EXIT_FAILURE },
	{ "config", "box-exec", "Show each setting and where it came from", EXIT_FAILURE },
	{ NULL, NULL, NULL, 0 },
};

/* The program for `call` depends on the tool. */
static const struct verb tools[] = {
	{ "exec", "box-exec", "Run a command in the sandbox", EXIT_FAILURE },
	{ "process", "box-exec", "Read, type into, kill or list commands in the background", EXIT_FAILURE },
	{ "read", "box-fs", "Read a file, or list a directory", EXIT_FAILURE },
	{ "write", "box-fs", "Create a file, replace it or append to it", EXIT_FAILURE },
	{ "edit", "box-fs", "Replace a piece of text in a file", EXIT_FAILURE },
	{ "glob", "box-fs", "Find files by name", EXIT_FAILURE },
	{ "grep", "box-fs", "Search the contents of files", EXIT_FAILURE },
	{ "activate", "box-skill", "Get a skill's instructions, and mount it in the session", EXIT_FAILURE },
	{ "register_skill", "box-skill", "Make a skill of a folder in the workspace", EXIT_FAILURE },
	{ NULL, NULL, NULL, 0 },
};

static const char see_help[] = "see `box --help`";
static bool json_wanted;

static bool is(const char *word, const char *name)
{
	return strcmp(word, name) == 0;
}

/* Keeps only the ASCII that means nothing special to a terminal or to JSON. */
static void make_harmless(char shown[MAX_SHOWN], const char *word)
{
	snprintf(shown, MAX_SHOWN, "%s", word);
	for (char *c = shown; *c; c++)
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			*c = '?';
}

/* Reports `cause`, then the word that it is about, if any. Returns `status`. */
static int fail(int status, const char *cause, const char *word, const char *hint)
{
	char shown[MAX_SHOWN], message[256];

	make_harmless(shown, word ? word : "");
	snprintf(message, sizeof(message), word ? "%s '%s'" : "%s", cause, shown);
	if (json_wanted)
		printf("{\"ok\":false,\"error\":\"%s\",\"code\":\"%s\",\"hint\":\"%s\"}\n", message,
		       status == EXIT_MISUSE ? "usage" : "failed", hint);
	else
		fprintf(stderr, "box: %s\nhint: %s\n", message, hint);
	return status;
}

static int finish_output(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	perror("box: cannot write to standard output");
	return EXIT_FAILURE;
}

static int print_help(void)
{
	puts("Usage: box [OPTIONS] COMMAND [ARG...]\n\nRun an agent's commands in a sandbox.\n\nCommands:");
	for (const struct verb *verb = verbs; verb->name; verb++)
		printf("  %-15s%s\n", verb->name, verb->summary);
	puts("\nOptions:\n"
	     "  --config FILE  read the settings from this file ($BOX_CONFIG)\n"
	     "  --tenant NS    use this LangBot tenant's data\n"
	     "  --json         print one JSON object, for a failure too\n"
	     "  --no-log       keep this out of the audit log ($BOX_NO_LOG)\n"
	     "  -h, --help     show this help\n"
	     "  --version      show the version\n\n"
	     "Try `box exec -- uname -a`. `box help COMMAND` lists a command's options.");
	return finish_output();
}

static int print_call_help(void)
{
	puts("Usage: box call TOOL [OPTIONS]\n\n"
	     "Carry out a model's call of a tool: arguments as JSON on stdin, the result as JSON on "
	     "stdout.\n\nCommands:");
	for (const struct verb *tool = tools; tool->name; tool++)
		printf("  call %-16s%s\n", tool->name, tool->summary);
	puts("\nOptions:\n"
	     "  -h, --help     show this help\n\n"
	     "Every tool takes the options that `box call exec --help` lists. `box tools` prints their arguments.");
	return finish_output();
}

static int print_version(void)
{
	puts(json_wanted ? "{\"ok\":true,\"version\":\"" BOX_VERSION "\"}" : "box " BOX_VERSION);
	return finish_output();
}

static const struct verb *find(const struct verb *table, const char *name)
{
	while (table->name && !is(name, table->name))
		table++;
	return table->name ? table : NULL;
}

/* NULL if none is near. box-fs has the library for this, and answers with its exit status. */
static const char *nearest(const struct verb *table, const char *word)
{
	const char *argv[sizeof(verbs) / sizeof(*verbs) + sizeof(tools) / sizeof(*tools)] = { "fs", "--nearest", word };
	char *path = box_program_path("box-fs");
	int count = 0, status = 0;
	pid_t pid;

	for (; table[count].name; count++)
		argv[3 + count] = table[count].name;
	if (path && posix_spawn(&pid, path, NULL, NULL, (char **)argv, environ) == 0)
		waitpid(pid, &status, 0);
	free(path);
	return WEXITSTATUS(status) >= 1 && WEXITSTATUS(status) <= count ? table[WEXITSTATUS(status) - 1].name : NULL;
}

static int refuse_verb(const char *word)
{
	const char *meant = nearest(verbs, word);
	char hint[MAX_SHOWN];

	if (meant)
		snprintf(hint, sizeof(hint), "did you mean `box %s`?", meant);
	return fail(EXIT_MISUSE, "unknown command", word, meant ? hint : see_help);
}

/* A model may read this hint, and it cannot ask for --help. The word is NULL if there is none. */
static int refuse_tool(const char *word)
{
	const char *meant = word ? nearest(tools, word) : NULL;
	char hint[256] = "";

	if (meant)
		snprintf(hint, sizeof(hint), "did you mean `%s`? ", meant);
	for (const struct verb *tool = tools; tool->name; tool++)
		snprintf(hint + strlen(hint), sizeof(hint) - strlen(hint), "%s%s",
			 tool == tools ? "the tools are " : ", ", tool->name);
	return fail(EXIT_MISUSE, word ? "unknown tool" : "box call needs the name of a tool", word, hint);
}

/* argv[0] is replaced by `name`. */
static int become(const struct verb *verb, const char *name, char **argv)
{
	char *path = box_program_path(verb->program);

	if (!path)
		return fail(verb->failure_status, "cannot find the program", verb->program,
			    "keep it in the same directory as box, or install box again");
	argv[0] = (char *)name;
	execv(path, argv);
	const char *cause = strerror(errno);

	free(path);
	return fail(verb->failure_status, "cannot run the program", verb->program, cause);
}

/* Every option of a tool takes a value, but for --json, --no-log, --edit-skills, --help and --version. */
static int dispatch_call(char **argv)
{
	const struct verb *tool = NULL;
	bool help_wanted = false;

	json_wanted = true;
	for (char **word = argv + 1; *word; word++) {
		if (**word != '-' || is(*word, "--")) {
			if (**word == '-' && !*++word)
				break;
			tool = find(tools, *word);
			return tool ? become(tool, "call", argv) : refuse_tool(*word);
		}
		if (is(*word, "--version"))
			return print_version();
		if (is(*word, "--help") || is(*word, "-h"))
			help_wanted = true;
		else if (!is(*word, "--json") && !is(*word, "--no-log") && !is(*word, "--edit-skills") &&
			 !strchr(*word, '=') && word[1])
			tool = find(tools, *++word);
	}
	if (help_wanted)
		return print_call_help();
	/* The tool's name was taken for a value. Its program knows whether that option exists. */
	return tool ? become(tool, "call", argv) : refuse_tool(NULL);
}

static int dispatch(const char *name, char **argv)
{
	const struct verb *verb = find(verbs, name);

	if (!verb)
		return refuse_verb(name);
	return verb->program ? become(verb, name, argv) : dispatch_call(argv);
}

static bool starts_with(const char *word, const char *prefix)
{
	return strncmp(word, prefix, strlen(prefix)) == 0;
}

static bool is_help(const char *word)
{
	return is(word, "help") || is(word, "--help") || is(word, "-h");
}

/* `words` start at the word for help, and become VERB [SUBCOMMAND] --help. */
static int help(char **words)
{
	if (!words[1] || words[1][0] == '-' || is_help(words[1]))
		return print_help();
	char *argv[] = { NULL, "--help", words[2], NULL };

	return dispatch(words[1], argv);
}

static int offer(const struct verb *table, const char *partial)
{
	for (; table->name; table++)
		if (starts_with(table->name, partial))
			printf("%s\t%s\n", table->name, table->summary);
	return finish_output();
}

/* `box --complete WORD... PARTIAL`, which the shells' completion runs. Past the verb, its program answers. */
static int complete(char **words, char **partial)
{
	char **word = words;

	while (word < partial && (**word == '-' || is_help(*word)))
		word += is(*word, "--config") || is(*word, "--tenant") ? 2 : 1;
	if (word > partial)
		return EXIT_SUCCESS;
	if (word == partial && **partial != '-')
		return offer(verbs, *partial);
	/* A verb with subcommands has, by itself, the same options as box. */
	const struct verb *verb = find(verbs, word == partial ? "session" : *word++), *owner = verb;

	if (verb && !verb->program) {
		if (word == partial)
			return offer(tools, *partial);
		owner = find(tools, *word);
	}
	if (!owner)
		return EXIT_SUCCESS;
	word[-1] = "--complete";
	return become(owner, verb->name, word - 2);
}

int main(int argc, char **argv)
{
	if (argc > 2 && is(argv[1], "--complete"))
		return complete(argv + 2, argv + argc - 1);
	for (int i = 1; i < argc && !is(argv[i], "--"); i++)
		json_wanted = json_wanted || is(argv[i], "--json");
	for (int i = 1; i < argc; i++) {
		const char *word = argv[i];

		if (is_help(word))
			return help(argv + i);
		if (is(word, "--version"))
			return print_version();
		if (word[0] != '-') {
			/* The options before the verb move up into its place, and so come after it. */
			memmove(argv + 2, argv + 1, (i - 1) * sizeof(*argv));
			return dispatch(word, argv + 1);
		}
		if (is(word, "--config") || is(word, "--tenant")) {
			if (++i == argc)
				return fail(EXIT_MISUSE, "missing argument for", word, see_help);
		} else if (!is(word, "--json") && !is(word, "--no-log") && !starts_with(word, "--config=") &&
			   !starts_with(word, "--tenant=")) {
			return fail(EXIT_MISUSE, "unknown option", word, "a command's own options go after its name");
		}
	}
	return fail(EXIT_MISUSE, "no command was given", NULL, see_help);
}
