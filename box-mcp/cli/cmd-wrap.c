/* box mcp wrap */
#include "box-mcp/cli/commands.h"
#include "box-mcp/servers/server.h"
#include "box-mcp/wrap/wrap.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/skills/store.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static gboolean undo, dry_run;
static char **only;

static const GOptionEntry wrap_options[] = {
	BOX_VALUES("only", 0, &only, "A,B", "change only these entries"),
	BOX_FLAG("dry-run", 0, &dry_run, "show the change, and leave the file as it is"),
	BOX_FLAG("undo", 0, &undo, "take `box mcp run` and its flags out again"),
	G_OPTION_ENTRY_NULL,
};

/* A list for each flag, with its value. A variable is written as it was typed, so that -e NAME stores no value. */
static json_t *flags_as_words(const struct box_flags *flags, const json_t *model)
{
	g_autofree char *config = flags->config ? g_canonicalize_filename(flags->config, NULL) : NULL;
	json_t *words = json_array(), *given;
	const char *name;

	json_object_foreach (json_object_get(model, "options"), name, given) {
		g_autofree char *flag = g_strconcat("--", name, NULL);

		if (!json_is_array(given))
			json_array_append_new(words, json_pack("[s O*]", flag, json_is_string(given) ? given : NULL));
		for (size_t i = 0; i < json_array_size(given); i++)
			json_array_append_new(words, json_pack("[s O]", flag, json_array_get(given, i)));
	}
	for (char **variable = flags->env; variable && *variable; variable++)
		json_array_append_new(words, json_pack("[ss]", "-e", *variable));
	if (config)
		json_array_append_new(words, json_pack("[so]", "--config", box_json_text(config)));
	if (flags->tenant)
		json_array_append_new(words, json_pack("[so]", "--tenant", box_json_text(flags->tenant)));
	return words;
}

/* The file holds keys, and is often a symlink into a repository of dotfiles. */
static bool rewrite(const char *path, const GString *text, GError **error)
{
	g_autofree char *real = realpath(path, NULL);
	g_autoptr(GError) cause = NULL;
	struct stat old;

	if (!real || stat(real, &old) < 0 || access(real, W_OK) < 0)
		return box_fail_errno(error, "cannot write %s", path);
	if (!g_file_set_contents_full(real, text->str, (gssize)text->len,
				      G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, &cause))
		return box_fail(error, BOX_FAILED, "the file is as it was", "%s", cause->message);
	return (chown(real, old.st_uid, old.st_gid) == 0 && chmod(real, old.st_mode & 0777) == 0) ||
	       box_fail_errno(error, "%s is rewritten, but cannot get its owner and mode back", path);
}

static void print_line(const char *sign, const char *text)
{
	g_autofree char *shown = box_printable_line(text);

	printf("%s%s\n", sign, shown);
}

static void print_changes(const struct wrapping *wrapping)
{
	json_t *change;
	size_t i;

	json_array_foreach (wrapping->changes, i, change) {
		g_autofree char *before = box_json_join(json_object_get(change, "before"), " ");
		g_autofree char *after = box_json_join(json_object_get(change, "after"), " ");

		print_line("", box_json_string(change, "name"));
		print_line("- ", before);
		print_line("+ ", after);
	}
	if (json_array_size(wrapping->changes) == 0)
		puts("nothing to change");
	else if (!dry_run)
		printf("rewritten; restart the client%s\n", undo ? "" : ", or take it back with --undo");
}

static bool check_request(const char *path, const json_t *words, GError **error)
{
	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) && (g_str_equal(path, "-") || access(path, F_OK) == 0))
		return box_fail(error, BOX_USAGE, "give the path of a client's config", "%s is not a regular file",
				path);
	return !undo || json_array_size(words) == 0 ||
	       box_fail(error, BOX_USAGE, "leave it out", "--undo takes away every flag, so it has no use for %s",
			json_string_value(json_array_get(json_array_get(words, 0), 0)));
}

static int run_wrap(const struct box_flags *flags, char **arguments, GError **error)
{
	g_auto(GStrv) wanted = box_store_split_names(only);
	json_auto_t *model = server_from_flags(flags, (char *[]){ NULL }, error);
	json_auto_t *words = flags_as_words(flags, model);
	json_auto_t *result = json_pack("{sb s[] s[]}", "ok", true, "changes", "skipped");
	struct wrapping wrapping = { arguments[0],
				     flags->tenant,
				     wanted,
				     undo,
				     model,
				     words,
				     json_object_get(result, "changes"),
				     json_object_get(result, "skipped") };
	g_autoptr(GString) text =
		model && check_request(arguments[0], words, error) ? wrap_config(&wrapping, error) : NULL;
	json_t *entry;
	size_t i;

	if (!text || (!dry_run && json_array_size(wrapping.changes) > 0 && !rewrite(arguments[0], text, error)))
		return 0;
	json_array_foreach (wrapping.skipped, i, entry)
		box_warn("left %s as it is: %s", box_json_string(entry, "name"), box_json_string(entry, "reason"));
	if (flags->json)
		box_json_print(result);
	else
		print_changes(&wrapping);
	return 0;
}

const struct box_command mcp_wrap_command = {
	.name = "mcp wrap",
	.arguments = "FILE",
	.summary = "Rewrite a client's config, so that its servers run in sandboxes",
	.options = { wrap_options, SERVER_OPTIONS },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_wrap,
};
