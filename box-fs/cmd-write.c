/* box fs write, box call write */
#include "box-fs/change-file.h"
#include "box-fs/commands.h"
#include "box-fs/encoding-check.h"
#include "common/base/file.h"
#include "common/base/input.h"
#include "common/base/json.h"
#include "common/settings/config.h"
#include "common/tools/tool.h"
#include "common/workspace/workspace.h"

#include <unistd.h>

#define MARK "\xef\xbb\xbf"

enum {
	MOST_HELD = 1 << 20, /* longer input goes to the disk as it comes */
	CHUNK = 64 << 10,
};

/* Text on its way into a file. */
struct incoming {
	const char *name;
	struct charset *charset;
	struct text_scan scan; /* of the text as it was given */
	bool is_wide;          /* the charset is the UTF-16 of the file that is there */
	bool at_end;
};

static gboolean append_flag;
static char *charset_flag;

/* GLib's decoder passes over what it does not know, which would write a file that is quietly wrong. */
static bool check_base64(const char *text, size_t length, GError **error)
{
	static const char hint[] = "send standard base64, padded with = and without line breaks";
	size_t digits = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
	size_t padding = strspn(text + digits, "=");

	if (digits + padding < length)
		return box_fail(error, BOX_BAD_ARGUMENT, hint,
				"invalid base64 content: unexpected character at offset %zu", digits + padding);
	return (length % 4 == 0 && padding <= 2) ||
	       box_fail(error, BOX_BAD_ARGUMENT, hint, "invalid base64 content: incorrect padding");
}

/* Text is converted before the file is locked, so check_wide_append looks again. */
static struct charset *peek_at_wide_charset(const struct box_spec *spec, const char *name)
{
	g_autoptr(BoxWorkspace) workspace = box_workspace_open(spec, NULL);
	struct stat st;
	BOX_AUTO_FD int fd = workspace ? box_workspace_open_existing(workspace, name, &st, NULL, NULL) : -1;

	return fd < 0 ? NULL : charset_open_marked_file(fd);
}

static bool check_wide_append(int old, const struct incoming *text, GError **error)
{
	g_autoptr(Charset) now = charset_open_marked_file(old);
	struct stat st;

	if (!now || !g_str_equal(charset_name(now), charset_name(text->charset)))
		return box_fail(error, BOX_BUSY, "try again", "%s was replaced during the call", text->name);
	return (fstat(old, &st) == 0 && st.st_size % 2 == 0) || refuse_undecodable(text->name, now, error);
}

/* A part of a longer text may end inside a character. */
static bool check_append(int old, void *user, GError **error)
{
	const struct incoming *text = user;
	enum text_kind kind = text->scan.kind == TEXT_UTF8 ? TEXT_UTF8 : text_scan_end(&text->scan);

	if (text->is_wide)
		return check_wide_append(old, text, error);
	return refuse_mixed_append(old, text->name, kind, text->charset, error);
}

static json_t *write_base64(const struct box_spec *spec, const json_t *arguments, struct box_change change,
			    GError **error)
{
	if (box_json_string(arguments, "charset")) {
		box_fail(error, BOX_BAD_ARGUMENT, "leave one of the two out",
			 "\"charset\" is for text, and base64 gives the exact bytes");
		return NULL;
	}
	if (!check_base64(change.bytes, change.length, error))
		return NULL;
	g_autofree char *decoded = (char *)g_base64_decode(change.bytes, &change.length);

	change.bytes = decoded;
	return change_file(spec, box_json_string(arguments, "path"), &change, error);
}

static json_t *write_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			  const json_t *arguments, GError **error)
{
	const json_t *content = json_object_get(arguments, "content");
	struct box_change change = { .bytes = json_string_value(content),
				     .length = json_string_length(content),
				     .append = g_str_equal(box_json_string(arguments, "mode"), "append") };

	if (g_str_equal(box_json_string(arguments, "encoding"), "base64"))
		return write_base64(spec, arguments, change, error);
	g_autoptr(Charset) charset = charset_open(box_json_string(arguments, "charset"), error);
	g_autoptr(GString) bytes = g_string_new(NULL);
	const char *name = box_json_string(arguments, "path");
	bool follows_file = change.append || !box_json_string(arguments, "charset");
	g_autoptr(Charset) wide = charset && follows_file ? peek_at_wide_charset(spec, name) : NULL;
	struct incoming text = { .name = name, .charset = wide ? wide : charset, .is_wide = wide != NULL };

	if (wide && !change.append && !g_str_has_prefix(change.bytes, MARK))
		charset_encode(wide, MARK, strlen(MARK), false, bytes, NULL);
	if (!charset || !charset_encode(text.charset, change.bytes, change.length, true, bytes, error))
		return NULL;
	text_scan_add(&text.scan, change.bytes, change.length);
	change.bytes = bytes->str;
	change.length = bytes->len;
	change.check_append = check_append;
	change.user = &text;
	return change_file(spec, text.name, &change, error);
}

static bool read_part(void *user, GString *part, GError **error)
{
	struct incoming *text = user;
	static char chunk[CHUNK];

	while (!text->at_end && part->len < MOST_HELD) {
		ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, chunk, sizeof(chunk)));

		if (got < 0)
			return box_fail_to_read_input(error);
		text->at_end = got == 0;
		if (append_flag)
			text_scan_add(&text->scan, chunk, got);
		if (!charset_encode(text->charset, chunk, got, text->at_end, part, error))
			return false;
	}
	return true;
}

/* Converts what has been read, and has the rest converted as it comes. */
static bool widen(struct incoming *text, struct charset *wide, GString *start, GError **error)
{
	g_autofree char *given = g_strdup(start->str);

	text->charset = wide;
	text->is_wide = true;
	return charset_encode(wide, given, strlen(given), text->at_end, g_string_truncate(start, 0), error);
}

static int run_write(const struct box_flags *flags, char **arguments, GError **error)
{
	box_config_set("edit_skills", "true", "box fs", NULL); /* this is the operator's command, not a model's */
	g_autoptr(Charset) charset = charset_open(charset_flag, error);
	g_autoptr(BoxSpec) spec = charset ? box_tool_spec(flags, error) : NULL;
	g_autoptr(GString) start = g_string_new(NULL);
	struct incoming text = { .name = arguments[0], .charset = charset };
	struct box_stream rest = { .read = read_part, .user = &text };

	if (!spec || !read_part(&text, start, error))
		return 0;
	/* Input that is not plain text may be UTF-16 already. */
	bool is_text = text.scan.kind != TEXT_OTHER && strlen(start->str) == start->len;
	g_autoptr(Charset) wide =
		append_flag && !charset_flag && is_text ? peek_at_wide_charset(spec, text.name) : NULL;

	if (wide && !widen(&text, wide, start, error))
		return 0;
	struct box_change change = { .bytes = start->str,
				     .length = start->len,
				     .rest = text.at_end ? NULL : &rest,
				     .append = append_flag,
				     .check_append = check_append,
				     .user = &text };
	json_auto_t *result = change_file(spec, text.name, &change, error);

	if (result && flags->json)
		box_json_print(result);
	return 0;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "write", write_tool, error);
}

static const GOptionEntry write_options[] = {
	BOX_FLAG("append", 0, &append_flag, "add to the end of the file"),
	BOX_VALUE("charset", 0, &charset_flag, "NAME", "convert the input from UTF-8 to this character set"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command fs_write_command = {
	.name = "fs write",
	.arguments = "PATH",
	.summary = "Write standard input to a file, wholly or not at all",
	.options = { write_options, box_session_options, box_workspace_options, box_profile_options,
		     box_checkpoint_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_write,
};

const struct box_command call_write_command = BOX_TOOL_COMMAND("write", "Write a file, or append to it", run_call);
