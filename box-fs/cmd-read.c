/* box fs read, box call read */
#include "box-fs/charset.h"
#include "box-fs/commands.h"
#include "box-fs/encoding.h"
#include "box-fs/lines.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/tools/tool.h"
#include "common/workspace/workspace.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_LINE_NUMBER (G_GINT64_CONSTANT(1) << 53)

enum {
	PRINTED_AT_ONCE = 64 << 10
};

/* What to return. */
struct page {
	gint64 first_line, max_lines, max_bytes;
	struct charset *charset;
};

/* How far the reading of a page of text got. */
struct progress {
	gint64 next_line;
	const char *cut_by;
	bool lossy;
};

static char *offset_flag, *limit_flag, *charset_flag;

G_GNUC_PRINTF(2, 3) static void add_hint(json_t *result, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	json_object_set_new(result, "hint", json_vsprintf(format, arguments));
	va_end(arguments);
}

static json_t *number_or_null(bool present, gint64 number)
{
	return present ? json_integer(number) : json_null();
}

static bool check_reads(const struct lines *lines, const char *name, GError **error)
{
	errno = lines->cause;
	return !lines->cause || box_fail_errno(error, "cannot read %s", name);
}

/* Appends a piece as UTF-8, without its line end. Returns whether all of it decoded. */
static bool decode_piece(struct lines *lines, const struct piece *piece, struct charset *charset, GString *text)
{
	bool intact = charset_decode(charset, piece->bytes, piece->length, piece->ending > 0, text);

	return (piece->ending > 0 || lines_remain(lines) || charset_decode(charset, "", 0, true, text)) && intact;
}

/* Appends the next line, with an LF if it has an end, unless that takes `content` past the page's size. */
static bool take_line(struct lines *lines, const struct page *page, GString *content, bool *lossy)
{
	struct piece piece = { 0 };
	size_t before = content->len, budget = page->max_bytes;
	bool intact = true;

	while (!piece.ending && content->len <= budget && lines_next(lines, &piece))
		intact &= decode_piece(lines, &piece, page->charset, content);
	if (piece.ending)
		g_string_append_c(content, '\n');
	if (content->len > budget) {
		g_string_truncate(content, before);
		return false;
	}
	*lossy |= !intact;
	return true;
}

static bool start_text(struct lines *lines, const char *name, GError **error)
{
	if (lines_remain(lines) && starts_with_bom(lines->buffer, lines->filled))
		lines->offset = (gint64)(lines->at = strlen(BOM));
	return refuse_wide_text(lines->buffer, lines->filled, name, error);
}

/* Adds all of a page's fields but its content. */
static json_t *describe_page(json_t *result, const struct page *page, const struct progress *progress)
{
	const char *cut_by = progress->cut_by;
	g_autoptr(GString) hint = g_string_new(NULL);

	json_object_update_new(result, json_pack("{sb ss? sI sI so sI sI so*}", "truncated", cut_by != NULL,
						 "truncated_by", cut_by, "start_line", (json_int_t)page->first_line,
						 "end_line", (json_int_t)progress->next_line - 1, "next_offset",
						 number_or_null(cut_by, progress->next_line), "max_lines",
						 (json_int_t)page->max_lines, "max_bytes", (json_int_t)page->max_bytes,
						 "lossy", progress->lossy ? json_true() : NULL));
	if (progress->lossy)
		g_string_append(hint, "U+FFFD stands for bytes that did not decode: if this is text, " CHARSET_HINT);
	if (cut_by)
		g_string_append_printf(hint, "%sread on with offset=%" G_GINT64_FORMAT, hint->len ? "; " : "",
				       progress->next_line);
	if (hint->len)
		add_hint(result, "%s", hint->str);
	return result;
}

static json_t *read_text(int fd, const char *name, struct page page, GError **error)
{
	g_autofree struct lines *lines = g_new0(struct lines, 1);
	g_autoptr(GString) content = g_string_new(NULL);
	struct progress progress = { .next_line = page.first_line };

	lines->fd = fd;
	if (!start_text(lines, name, error))
		return NULL;
	lines_seek(lines, page.first_line);
	gint64 start = lines->offset;

	while (!progress.cut_by && lines_remain(lines)) {
		if (progress.next_line - page.first_line == page.max_lines)
			progress.cut_by = "lines";
		else if (take_line(lines, &page, content, &progress.lossy))
			progress.next_line++;
		else
			progress.cut_by = "bytes";
	}
	if (!check_reads(lines, name, error))
		return NULL;
	bool nothing_fits = progress.cut_by && progress.next_line == page.first_line;

	if (nothing_fits)
		g_string_printf(content,
				"[Line %" G_GINT64_FORMAT " exceeds the %" G_GINT64_FORMAT "-byte read limit.]",
				page.first_line, page.max_bytes);
	else if (content->len > 0 && content->str[content->len - 1] == '\n')
		g_string_truncate(content, content->len - 1);
	json_t *result = json_pack("{sb so}", "ok", true, "content", box_json_bytes(content->str, content->len));

	describe_page(result, &page, &progress);
	if (nothing_fits)
		add_hint(result,
			 "read this line with encoding=base64 and byte_offset=%" G_GINT64_FORMAT
			 ", or pass over it with offset=%" G_GINT64_FORMAT,
			 start, page.first_line + 1);
	return result;
}

static json_t *read_base64(int fd, gint64 size, const json_t *arguments, GError **error)
{
	json_int_t offset = box_json_int(arguments, "byte_offset"), max_bytes = box_json_int(arguments, "max_bytes");
	g_autofree guchar *bytes = g_malloc(max_bytes);
	json_int_t length = offset < size ? TEMP_FAILURE_RETRY(pread(fd, bytes, max_bytes, offset)) : 0;

	if (length < 0) {
		box_fail_errno(error, "cannot read %s", box_json_string(arguments, "path"));
		return NULL;
	}
	g_autofree char *content = g_base64_encode(bytes, length);
	bool more = offset + length < size;
	json_t *result =
		json_pack("{sb ss ss sI sI sI sb so sI}", "ok", true, "content", content, "encoding", "base64",
			  "byte_offset", offset, "length", length, "size_bytes", (json_int_t)size, "has_more", more,
			  "next_byte_offset", number_or_null(more, offset + length), "max_bytes", max_bytes);

	if (more)
		add_hint(result, "read on with byte_offset=%" JSON_INTEGER_FORMAT, offset + length);
	return result;
}

static GPtrArray *sorted_names(int fd, const char *name, GError **error)
{
	GPtrArray *names = box_list_directory(fd);

	if (names)
		g_ptr_array_sort(names, box_compare_strings);
	else
		box_fail_errno(error, "cannot list %s", name);
	return names;
}

/* An entry counts as a line, so that an offset gives the rest of a cut listing. */
static json_t *read_directory(int fd, const char *name, struct page page, GError **error)
{
	g_autoptr(GPtrArray) names = sorted_names(fd, name, error);
	g_autoptr(GString) content = g_string_new(NULL);
	const char *cut_by = NULL;
	gint64 taken = 0;

	if (!names)
		return NULL;
	while (!cut_by && page.first_line + taken <= names->len) {
		g_autofree char *entry = box_printable_line(names->pdata[page.first_line + taken - 1]);

		if (taken == page.max_lines)
			cut_by = "entries";
		else if ((gint64)(content->len + (taken > 0) + strlen(entry)) > page.max_bytes)
			cut_by = "bytes";
		else
			g_string_append_printf(content, "%s%s", taken++ ? "\n" : "", entry);
	}
	json_t *result =
		json_pack("{sb ss sb sI sb ss?}", "ok", true, "content", content->str, "is_directory", true, "total",
			  (json_int_t)names->len, "truncated", cut_by != NULL, "truncated_by", cut_by);

	if (cut_by)
		add_hint(result, "read on with offset=%" G_GINT64_FORMAT, page.first_line + taken);
	return result;
}

/* A default asks for nothing, and some models fill in every argument. */
static bool check_fit_to_encoding(const json_t *arguments, bool base64, GError **error)
{
	json_auto_t *bare = json_pack("{ss}", "path", ".");
	json_auto_t *defaults = box_tool_check("read", bare, NULL);
	static const char *const for_text[] = { "offset", "limit", "charset", NULL }, *const for_base64[] = {
		"byte_offset", NULL
	};

	for (const char *const *name = base64 ? for_text : for_base64; *name; name++) {
		const json_t *value = json_object_get(arguments, *name);

		if (value && !json_equal(value, json_object_get(defaults, *name)))
			return box_fail(
				error, BOX_BAD_ARGUMENT,
				"text takes offset, limit and charset; base64 takes byte_offset; both take max_bytes",
				"\"%s\" has no meaning when \"encoding\" is %s", *name, base64 ? "base64" : "text");
	}
	return true;
}

static json_t *read_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	const char *name = box_json_string(arguments, "path");
	bool base64 = g_str_equal(box_json_string(arguments, "encoding"), "base64");

	if (!check_fit_to_encoding(arguments, base64, error))
		return NULL;
	g_autoptr(Charset) charset = charset_open(box_json_string(arguments, "charset"), error);
	struct page page = { box_json_int(arguments, "offset"), box_json_int(arguments, "limit"),
			     box_json_int(arguments, "max_bytes"), charset };
	struct stat st;
	g_autoptr(BoxWorkspace) workspace = charset ? box_workspace_open(spec, error) : NULL;
	BOX_AUTO_FD int fd = workspace ? box_workspace_open_existing(workspace, name, &st, NULL, error) : -1;

	if (fd < 0)
		return NULL;
	if (S_ISDIR(st.st_mode))
		return read_directory(fd, name, page, error);
	return base64 ? read_base64(fd, st.st_size, arguments, error) : read_text(fd, name, page, error);
}

static void print_directory(int fd, const char *name, struct page page, GError **error)
{
	g_autoptr(GPtrArray) names = sorted_names(fd, name, error);

	for (gint64 i = page.first_line - 1; names && i < MIN(names->len, page.first_line - 1 + page.max_lines); i++) {
		g_autofree char *entry = box_printable_line(names->pdata[i]);

		puts(entry);
	}
}

static void print_file(int fd, const char *name, struct page page, GError **error)
{
	g_autofree struct lines *lines = g_new0(struct lines, 1);
	struct piece piece;

	lines->fd = fd;
	lines_seek(lines, page.first_line);
	if (limit_flag) {
		while (lines->passed < page.first_line - 1 + page.max_lines && !ferror(stdout) &&
		       lines_next(lines, &piece))
			fwrite(piece.bytes, 1, piece.length + piece.ending, stdout);
	} else {
		for (; !ferror(stdout) && lines_remain(lines); lines->at = lines->filled)
			fwrite(lines->buffer + lines->at, 1, lines->filled - lines->at, stdout);
	}
	if (!ferror(stdout))
		check_reads(lines, name, error);
}

static void print_converted(int fd, const char *name, struct page page, GError **error)
{
	g_autofree struct lines *lines = g_new0(struct lines, 1);
	g_autoptr(GString) text = g_string_new(NULL);
	struct piece piece;
	bool intact = true;

	lines->fd = fd;
	lines_seek(lines, page.first_line);
	while (lines->passed < page.first_line - 1 + page.max_lines && !ferror(stdout) && lines_next(lines, &piece)) {
		intact &= decode_piece(lines, &piece, page.charset, g_string_truncate(text, 0));
		if (piece.ending)
			g_string_append_len(text, piece.bytes + piece.length, (gssize)piece.ending);
		fwrite(text->str, 1, text->len, stdout);
	}
	if (!ferror(stdout) && check_reads(lines, name, error) && !intact)
		box_warn("%s: U+FFFD stands for bytes that are not text in the charset %s", name, charset_flag);
}

/* Prints text as part of a JSON string, and empties it. */
static void print_string_part(GString *text)
{
	json_auto_t *string = json_stringn_nocheck(text->str, text->len);
	g_autofree char *quoted = box_json_dump(string);

	fwrite(quoted + 1, 1, strlen(quoted) - 2, stdout);
	g_string_truncate(text, 0);
}

static void print_json_content(struct lines *lines, const struct page *page, struct progress *progress)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct piece piece = { .ending = 1 };

	for (bool first = true; !ferror(stdout) && lines_remain(lines); first = false) {
		if (piece.ending && progress->next_line - page->first_line == page->max_lines) {
			progress->cut_by = "lines";
			break;
		}
		if (piece.ending && !first)
			g_string_append_c(text, '\n');
		progress->next_line += piece.ending > 0;
		lines_next(lines, &piece);
		progress->lossy |= !decode_piece(lines, &piece, page->charset, text);
		if (text->len >= PRINTED_AT_ONCE)
			print_string_part(text);
	}
	print_string_part(text);
}

/* The content comes first, as it is read, so a failure on the way is told by the fields after it. */
static int print_json(int fd, const char *name, struct page page, GError **error)
{
	g_autofree struct lines *lines = g_new0(struct lines, 1);
	struct progress progress = { .next_line = page.first_line };
	g_autoptr(GError) failure = NULL;

	lines->fd = fd;
	if (!start_text(lines, name, error))
		return 0;
	lines_seek(lines, page.first_line);
	fputs("{\"content\":\"", stdout);
	print_json_content(lines, &page, &progress);
	json_auto_t *rest = lines->cause && !check_reads(lines, name, &failure)
				    ? box_error_to_json(failure)
				    : describe_page(json_pack("{sb}", "ok", true), &page, &progress);
	g_autofree char *members = box_json_dump(rest);

	printf("\",%s\n", members + 1);
	return failure ? BOX_EXIT_FAILURE : 0;
}

static int run_read(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autoptr(Charset) charset = charset_open(charset_flag, error);
	struct page page = { 1, MAX_LINE_NUMBER - 1, MAX_LINE_NUMBER - 1, charset };
	const char *name = arguments[0];
	struct stat st;

	if (!charset ||
	    (offset_flag && !box_parse_int("--offset", offset_flag, 1, MAX_LINE_NUMBER, &page.first_line, error)) ||
	    (limit_flag && !box_parse_int("--limit", limit_flag, 1, MAX_LINE_NUMBER, &page.max_lines, error)))
		return 0;
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	g_autoptr(BoxWorkspace) workspace = spec ? box_workspace_open(spec, error) : NULL;
	BOX_AUTO_FD int fd = workspace ? box_workspace_open_existing(workspace, name, &st, NULL, error) : -1;

	if (fd < 0)
		return 0;
	if (flags->json && !S_ISDIR(st.st_mode))
		return print_json(fd, name, page, error);
	json_auto_t *listing = flags->json ? read_directory(fd, name, page, error) : NULL;

	if (listing)
		box_json_print(listing);
	else if (!flags->json)
		(S_ISDIR(st.st_mode) ? print_directory
		 : charset_flag      ? print_converted
				     : print_file)(fd, name, page, error);
	return 0;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "read", read_tool, error);
}

static const GOptionEntry read_options[] = {
	BOX_VALUE("offset", 0, &offset_flag, "LINE", "start at this line, counted from 1"),
	BOX_VALUE("limit", 0, &limit_flag, "LINES", "print at most this many lines"),
	BOX_VALUE("charset", 0, &charset_flag, "NAME", "convert the file from this character set to UTF-8"),
	G_OPTION_ENTRY_NULL,
};

const struct box_command fs_read_command = {
	.name = "fs read",
	.arguments = "PATH",
	.summary = "Print a file, or the names in a directory",
	.options = { read_options, box_session_options, box_workspace_options, box_profile_options },
	.min_arguments = 1,
	.max_arguments = 1,
	.run = run_read,
};

const struct box_command call_read_command = BOX_TOOL_COMMAND("read", "Read a file or list a directory", run_call);
