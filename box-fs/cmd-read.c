/* box fs read, box call read */
#include "box-fs/binary.h"
#include "box-fs/commands.h"
#include "box-fs/lookalike.h"
#include "box-fs/text-reader.h"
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
	gint64 first_line, first_column, max_lines, max_bytes;
	const char *charset;
};

/* How far the reading of a page of text got. */
struct progress {
	gint64 next_line;
	gint64 next_column; /* 0 unless the page ends inside that line */
	const char *cut_by;
	bool lossy;
};

static char *offset_flag, *column_flag, *limit_flag, *charset_flag;
static gboolean only_bytes;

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

/* Cuts a line that no page can hold. A page has one character at least, so that a reader gets on. */
static void cut_line(const struct page *page, GString *content, struct progress *progress)
{
	size_t fitting = box_utf8_floor(content->str, page->max_bytes);

	g_string_truncate(content, fitting ? fitting : (size_t)(g_utf8_next_char(content->str) - content->str));
	progress->next_column = page->first_column;
	for (const char *at = content->str; at < content->str + content->len; at = g_utf8_next_char(at))
		progress->next_column++;
}

/* Appends the next line, with an LF if it has an end, unless that takes `content` past the page's size. */
static bool take_line(struct text_reader *reader, const struct page *page, GString *content, struct progress *progress)
{
	size_t before = content->len, budget = page->max_bytes;
	bool lossy = false, ended = false;

	while (!ended && content->len <= budget && text_reader_next(reader, content, &lossy))
		ended = reader->piece.ending > 0;
	if (before > 0 && content->len + ended > budget) {
		g_string_truncate(content, before);
		return false;
	}
	progress->lossy |= lossy;
	if (content->len > budget)
		cut_line(page, content, progress);
	else if (ended)
		g_string_append_c(content, '\n');
	return !progress->next_column;
}

/* Adds all of a page's fields but its content. */
static json_t *describe_page(json_t *result, const struct text_reader *reader, const struct page *page,
			     const struct progress *progress)
{
	const char *cut_by = progress->cut_by;
	const struct charset *wide = reader->lines.wide;
	gint64 line = progress->next_line, column = progress->next_column;
	g_autoptr(GString) hint = g_string_new(NULL);

	json_object_update_new(
		result, json_pack("{sb ss? sI sI so so* sI sI so* ss*}", "truncated", cut_by != NULL, "truncated_by",
				  cut_by, "start_line", (json_int_t)page->first_line, "end_line",
				  (json_int_t)line - !column, "next_offset", number_or_null(cut_by, line),
				  "next_column", column ? json_integer(column) : NULL, "max_lines",
				  (json_int_t)page->max_lines, "max_bytes", (json_int_t)page->max_bytes, "lossy",
				  progress->lossy ? json_true() : NULL, "charset", wide ? charset_name(wide) : NULL));
	if (progress->lossy)
		g_string_append_printf(hint, "U+FFFD stands for bytes that did not decode%s",
				       wide ? "" : ": if this is text, " CHARSET_HINT);
	if (cut_by)
		g_string_append_printf(hint, "%sread on with offset=%" G_GINT64_FORMAT, hint->len ? "; " : "", line);
	if (column)
		g_string_append_printf(hint,
				       " and column=%" G_GINT64_FORMAT
				       ", or pass over the rest of this line with offset=%" G_GINT64_FORMAT,
				       column, line + 1);
	if (hint->len)
		add_hint(result, "%s", hint->str);
	return result;
}

static struct text_reader *open_page(int fd, const char *name, const struct page *page, GError **error)
{
	return text_reader_open(fd, name, page->charset, page->first_line, page->first_column, error);
}

static json_t *read_text(int fd, const char *name, struct page page, GError **error)
{
	g_autoptr(TextReader) reader = open_page(fd, name, &page, error);
	g_autoptr(GString) content = g_string_new(NULL);
	struct progress progress = { .next_line = page.first_line };

	if (!reader)
		return NULL;
	while (!progress.cut_by && lines_remain(&reader->lines)) {
		if (progress.next_line - page.first_line == page.max_lines)
			progress.cut_by = "lines";
		else if (take_line(reader, &page, content, &progress))
			progress.next_line++;
		else
			progress.cut_by = "bytes";
	}
	if (!check_reads(&reader->lines, name, error))
		return NULL;
	if (content->len > 0 && content->str[content->len - 1] == '\n')
		g_string_truncate(content, content->len - 1);
	json_t *result = json_pack("{sb so}", "ok", true, "content", box_json_bytes(content->str, content->len));

	return describe_page(result, reader, &page, &progress);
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
	static const char *const for_text[] = { "offset", "column", "limit", "charset", NULL }, *const for_base64[] = {
		"byte_offset", NULL
	};

	for (const char *const *name = base64 ? for_text : for_base64; *name; name++) {
		const json_t *value = json_object_get(arguments, *name);

		if (value && !json_equal(value, json_object_get(defaults, *name)))
			return box_fail(error, BOX_BAD_ARGUMENT,
					"text takes offset, column, limit and charset; base64 takes byte_offset; both "
					"take max_bytes",
					"\"%s\" has no meaning when \"encoding\" is %s", *name,
					base64 ? "base64" : "text");
	}
	return true;
}

/* Says which file was read, if its name only looks like the one that was given. */
static json_t *with_path(json_t *result, const char *given, const char *name)
{
	if (result && !g_str_equal(given, name))
		json_object_set_new(result, "path", box_json_text(name));
	return result;
}

/* Opens what `given` names or looks like, and sets *name to which. */
static int open_named(const struct box_spec *spec, const char *given, char **name, struct stat *st, GError **error)
{
	*name = resolve_lookalike(spec, given, error);
	g_autoptr(BoxWorkspace) workspace = *name ? box_workspace_open(spec, error) : NULL;

	return workspace ? box_workspace_open_existing(workspace, *name, st, NULL, error) : -1;
}

/* Whoever names a charset, or a later line, says that the file is text: a log may start with a hole. */
static const char *type_unless_text(int fd, const struct page *page)
{
	return binary_type(fd, page->charset || page->first_line > 1);
}

static json_t *read_tool(const struct box_flags *flags G_GNUC_UNUSED, const struct box_spec *spec,
			 const json_t *arguments, GError **error)
{
	const char *given = box_json_string(arguments, "path");
	bool base64 = g_str_equal(box_json_string(arguments, "encoding"), "base64");
	struct page page = { box_json_int(arguments, "offset"), box_json_int(arguments, "column"),
			     box_json_int(arguments, "limit"), box_json_int(arguments, "max_bytes"),
			     box_json_string(arguments, "charset") };
	g_autofree char *name = NULL;
	struct stat st;
	BOX_AUTO_FD int fd =
		check_fit_to_encoding(arguments, base64, error) ? open_named(spec, given, &name, &st, error) : -1;

	if (fd < 0)
		return NULL;
	if (S_ISDIR(st.st_mode))
		return with_path(read_directory(fd, name, page, error), given, name);
	if (base64)
		return with_path(read_base64(fd, st.st_size, arguments, error), given, name);
	const char *type = type_unless_text(fd, &page);

	return with_path(type ? read_binary(fd, &st, name, type, error) : read_text(fd, name, page, error), given,
			 name);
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
	g_autoptr(TextReader) reader = open_page(fd, name, &page, error);
	g_autoptr(GString) text = g_string_new(NULL);
	bool lossy = false;

	if (!reader)
		return;
	while (reader->lines.passed < page.first_line - 1 + page.max_lines && !ferror(stdout) &&
	       text_reader_next(reader, g_string_truncate(text, 0), &lossy)) {
		g_string_append_len(text, reader->piece.bytes + reader->piece.length, (gssize)reader->piece.ending);
		fwrite(text->str, 1, text->len, stdout);
	}
	if (!ferror(stdout) && check_reads(&reader->lines, name, error) && lossy)
		box_warn("%s: U+FFFD stands for bytes that did not decode", name);
}

/* A whole file is printed as its bytes, so that it can be copied. Lines of UTF-16 are of use only as text. */
static bool needs_converting(int fd)
{
	g_autoptr(Charset) wide = charset_open_marked_file(fd);

	return charset_flag || column_flag || (wide && (offset_flag || limit_flag || isatty(STDOUT_FILENO)));
}

/* Prints text as part of a JSON string, and empties it. */
static void print_string_part(GString *text)
{
	json_auto_t *string = json_stringn_nocheck(text->str, text->len);
	g_autofree char *quoted = box_json_dump(string);

	fwrite(quoted + 1, 1, strlen(quoted) - 2, stdout);
	g_string_truncate(text, 0);
}

static void print_json_content(struct text_reader *reader, const struct page *page, struct progress *progress)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (bool first = true; !ferror(stdout) && lines_remain(&reader->lines); first = false) {
		bool starts_line = first || reader->piece.ending;

		if (starts_line && progress->next_line - page->first_line == page->max_lines) {
			progress->cut_by = "lines";
			break;
		}
		if (starts_line && !first)
			g_string_append_c(text, '\n');
		progress->next_line += starts_line;
		text_reader_next(reader, text, &progress->lossy);
		if (text->len >= PRINTED_AT_ONCE)
			print_string_part(text);
	}
	print_string_part(text);
}

/* The content comes first, as it is read, so a failure on the way is told by the fields after it. */
static int print_json_text(int fd, const char *given, const char *name, struct page page, GError **error)
{
	g_autoptr(TextReader) reader = open_page(fd, name, &page, error);
	struct progress progress = { .next_line = page.first_line };
	g_autoptr(GError) failure = NULL;

	if (!reader)
		return 0;
	fputs("{\"content\":\"", stdout);
	print_json_content(reader, &page, &progress);
	json_auto_t *rest = reader->lines.cause && !check_reads(&reader->lines, name, &failure)
				    ? box_error_to_json(failure)
				    : describe_page(json_pack("{sb}", "ok", true), reader, &page, &progress);
	g_autofree char *members = box_json_dump(with_path(rest, given, name));

	printf("\",%s\n", members + 1);
	return failure ? BOX_EXIT_FAILURE : 0;
}

static int print_json(int fd, const struct stat *st, const char *given, const char *name, struct page page,
		      GError **error)
{
	const char *type = S_ISDIR(st->st_mode) ? NULL : type_unless_text(fd, &page);

	if (!type && !S_ISDIR(st->st_mode))
		return print_json_text(fd, given, name, page, error);
	json_auto_t *result = type ? read_binary(fd, st, name, type, error) : read_directory(fd, name, page, error);

	if (result)
		box_json_print(with_path(result, given, name));
	return 0;
}

static bool parse_number(const char *flag, const char *given, gint64 *number, GError **error)
{
	return !given || box_parse_int(flag, given, 1, MAX_LINE_NUMBER, number, error);
}

static int run_read(const struct box_flags *flags, char **arguments, GError **error)
{
	struct page page = { 1, 1, MAX_LINE_NUMBER - 1, MAX_LINE_NUMBER - 1, charset_flag };
	g_autofree char *name = NULL;
	struct stat st;

	if (only_bytes && (offset_flag || column_flag || limit_flag || charset_flag))
		return box_fail(error, BOX_USAGE, NULL,
				"--bytes prints a whole file as it is, so it takes no --offset, --column, --limit or "
				"--charset");
	if (!parse_number("--offset", offset_flag, &page.first_line, error) ||
	    !parse_number("--column", column_flag, &page.first_column, error) ||
	    !parse_number("--limit", limit_flag, &page.max_lines, error))
		return 0;
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	BOX_AUTO_FD int fd = spec ? open_named(spec, arguments[0], &name, &st, error) : -1;

	if (fd < 0)
		return 0;
	if (only_bytes && S_ISDIR(st.st_mode))
		return box_fail(error, BOX_NOT_A_FILE, NULL, "%s is a directory", name);
	if (flags->json && !only_bytes)
		return print_json(fd, &st, arguments[0], name, page, error);
	(S_ISDIR(st.st_mode)                   ? print_directory
	 : !only_bytes && needs_converting(fd) ? print_converted
					       : print_file)(fd, name, page, error);
	return 0;
}

static int run_call(const struct box_flags *flags, char **arguments G_GNUC_UNUSED, GError **error)
{
	return box_tool_call(flags, "read", read_tool, error);
}

static const GOptionEntry read_options[] = {
	BOX_VALUE("offset", 0, &offset_flag, "LINE", "start at this line, counted from 1"),
	BOX_VALUE("column", 0, &column_flag, "N", "start at this character of that line, counted from 1"),
	BOX_VALUE("limit", 0, &limit_flag, "LINES", "print at most this many lines"),
	BOX_VALUE("charset", 0, &charset_flag, "NAME", "convert the file from this character set to UTF-8"),
	BOX_FLAG("bytes", 0, &only_bytes, "print a file's bytes even with --json, and refuse a directory"),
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
