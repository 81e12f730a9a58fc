#include "box-fs/charset.h"

#include "common/base/text.h"
#include "common/base/typo.h"

#include <errno.h>
#include <unistd.h>

#define REPLACEMENT "\xef\xbf\xbd"

struct conversion {
	GIConv handle;    /* NULL for UTF-8 */
	GString *pending; /* the start of a character */
};

struct charset {
	char *name;
	struct conversion decoding, encoding;
};

static GIConv open_handle(const char *to, const char *from)
{
	GIConv handle = g_iconv_open(to, from);

	return (gintptr)handle == -1 ? NULL : handle;
}

/* Converts the pending bytes from *at on, and moves *at. Returns false at one that does not convert. */
static bool convert(struct conversion *conversion, size_t *at, bool last, GString *output)
{
	char buffer[16 << 10], *next = conversion->pending->str + *at;
	gsize left = conversion->pending->len - *at;
	int cause = E2BIG;

	for (bool ending = false; cause == E2BIG || (!cause && last && !ending);) {
		char *end = buffer;
		gsize room = sizeof(buffer);

		ending = !cause; /* a set with shift states goes back to its first */
		cause = g_iconv(conversion->handle, ending ? NULL : &next, &left, &end, &room) == (gsize)-1 ? errno : 0;
		g_string_append_len(output, buffer, end - buffer);
	}
	*at = conversion->pending->len - left;
	return !cause || (cause == EINVAL && !last);
}

/* The tools find line ends, and join files, by their bytes. */
static bool keeps_line_ends(struct charset *charset)
{
	g_autoptr(GString) bytes = g_string_new(NULL);

	return charset_encode(charset, "\r\n", 2, true, bytes, NULL) && bytes->len == 2 &&
	       g_str_equal(bytes->str, "\r\n");
}

static struct charset *new_charset(const char *name, bool converts)
{
	struct charset *charset = g_new0(struct charset, 1);

	charset->name = g_strdup(name);
	charset->decoding = (struct conversion){ converts ? open_handle("UTF-8", name) : NULL, g_string_new(NULL) };
	charset->encoding = (struct conversion){ converts ? open_handle(name, "UTF-8") : NULL, g_string_new(NULL) };
	return charset;
}

const char *charset_of_mark(const char *start, size_t length)
{
	if (length < 2 || (length >= 4 && memcmp(start, "\xff\xfe\0\0", 4) == 0)) /* that is UTF-32's */
		return NULL;
	if (memcmp(start, "\xff\xfe", 2) == 0)
		return "UTF-16LE";
	return memcmp(start, "\xfe\xff", 2) == 0 ? "UTF-16BE" : NULL;
}

struct charset *charset_open_marked(const char *start, size_t length)
{
	const char *name = charset_of_mark(start, length);
	g_autoptr(Charset) charset = name ? new_charset(name, true) : NULL;

	return charset && charset->decoding.handle && charset->encoding.handle ? g_steal_pointer(&charset) : NULL;
}

struct charset *charset_open_marked_file(int fd)
{
	char mark[4];
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd, mark, sizeof(mark), 0));

	return charset_open_marked(mark, MAX(got, 0));
}

struct charset *charset_open(const char *name, GError **error)
{
	if (!name || box_is_same_word("utf-8", name))
		return new_charset(name, false);
	/* To iconv, "" is the locale's set, and what follows a slash asks it to drop or approximate characters. */
	g_autoptr(Charset) charset = new_charset(name, *name && !strchr(name, '/'));
	g_autofree char *shown = g_utf8_make_valid(name, (gssize)strnlen(name, 60));

	if (!charset->decoding.handle || !charset->encoding.handle)
		box_fail(error, BOX_BAD_ARGUMENT, "give a name that `iconv -l` lists, such as gb18030 or windows-1252",
			 "there is no charset \"%s\"", shown);
	else if (!keeps_line_ends(charset))
		box_fail(error, BOX_BAD_ARGUMENT,
			 "leave the charset out for UTF-16 with a byte-order mark; convert any other such file with "
			 "iconv",
			 "the charset %s cannot be used: its line ends are not those of ASCII", shown);
	else
		return g_steal_pointer(&charset);
	return NULL;
}

static void clear_conversion(struct conversion *conversion)
{
	if (conversion->handle)
		g_iconv_close(conversion->handle);
	g_string_free(conversion->pending, TRUE);
}

void charset_free(struct charset *charset)
{
	clear_conversion(&charset->decoding);
	clear_conversion(&charset->encoding);
	g_free(charset->name);
	g_free(charset);
}

const char *charset_name(const struct charset *charset)
{
	return charset->name;
}

bool charset_is_utf8(const struct charset *charset)
{
	return !charset->decoding.handle;
}

bool charset_decode(struct charset *charset, const char *bytes, size_t length, bool last, GString *output)
{
	GString *pending = g_string_append_len(charset->decoding.pending, bytes, (gssize)length);
	bool intact = true;
	size_t at = 0;

	if (charset_is_utf8(charset)) {
		at = last || !pending->len ? pending->len : box_utf8_floor(pending->str, pending->len - 1);
		intact = box_append_utf8(output, pending->str, at);
	} else {
		size_t unit = g_str_has_prefix(charset->name, "UTF-16") ? 2 : 1;

		for (; !convert(&charset->decoding, &at, last, output); at = MIN(at + unit, pending->len)) {
			g_string_append(output, REPLACEMENT);
			intact = false;
		}
	}
	g_string_erase(pending, 0, (gssize)at);
	return intact;
}

bool charset_encode(struct charset *charset, const char *text, size_t length, bool last, GString *output,
		    GError **error)
{
	if (charset_is_utf8(charset)) {
		g_string_append_len(output, text, (gssize)length);
		return true;
	}
	GString *pending = g_string_append_len(charset->encoding.pending, text, (gssize)length);
	size_t at = 0;

	if (convert(&charset->encoding, &at, last, output)) {
		g_string_erase(pending, 0, (gssize)at);
		return true;
	}
	gunichar lacking = g_utf8_get_char_validated(pending->str + at, (gssize)(pending->len - at));

	if (!g_unichar_validate(lacking))
		return box_fail(error, BOX_BAD_ENCODING,
				"give UTF-8, or leave the charset out to write bytes as they are",
				"the text to write as %s is not UTF-8", charset->name);
	return box_fail(error, BOX_BAD_ENCODING, "leave that character out, or convert the file to UTF-8",
			"the charset %s has no character U+%04X", charset->name, lacking);
}

void charset_restart(struct charset *charset)
{
	g_string_truncate(charset->decoding.pending, 0);
	if (charset->decoding.handle)
		g_iconv(charset->decoding.handle, NULL, NULL, NULL, NULL);
}
