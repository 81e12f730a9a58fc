#include "box-fs/encoding-check.h"

#include "box-fs/encoding.h"

#include <unistd.h>

enum {
	CHUNK = 64 << 10,
	LONGEST_CHARACTER = 4,
};

/* Returns how many bytes at the end may be the start of a character. Unlike GLib, this counts NUL as ASCII. */
static size_t scan_run(struct text_scan *scan, const char *at, const char *end)
{
	while (at < end) {
		if (!(*at & 0x80)) {
			at++;
			continue;
		}
		const char *start = at;

		g_utf8_validate_len(start, end - start, &at);
		if (at == start && end - at < LONGEST_CHARACTER && !memchr(at, '\0', end - at) &&
		    g_utf8_get_char_validated(at, end - at) == (gunichar)-2)
			return end - at;
		scan->kind = at == start ? TEXT_OTHER : TEXT_UTF8;
		if (at == start)
			break;
	}
	return 0;
}

void text_scan_add(struct text_scan *scan, const char *bytes, size_t length)
{
	const char *end = bytes + length;

	while (scan->tail_length > 0 && bytes < end) {
		scan->tail[scan->tail_length++] = *bytes++;
		scan->tail_length = scan_run(scan, scan->tail, scan->tail + scan->tail_length);
	}
	if (scan->kind == TEXT_OTHER || bytes == end)
		return;
	scan->tail_length = scan_run(scan, bytes, end);
	memcpy(scan->tail, end - scan->tail_length, scan->tail_length);
}

enum text_kind text_scan_end(const struct text_scan *scan)
{
	return scan->tail_length > 0 ? TEXT_OTHER : scan->kind;
}

enum text_kind text_kind_of(const char *bytes, size_t length)
{
	struct text_scan scan = { 0 };

	text_scan_add(&scan, bytes, length);
	return text_scan_end(&scan);
}

bool refuse_mixed_encodings(const char *name, enum text_kind file, enum text_kind added, const struct charset *charset,
			    GError **error)
{
	bool converts = !charset_is_utf8(charset), vouched_for = charset_name(charset) && !converts;

	if (file == TEXT_ASCII || added == TEXT_ASCII || vouched_for || file == (converts ? TEXT_OTHER : added))
		return true;
	if (file == TEXT_OTHER)
		return box_fail(error, BOX_BAD_ENCODING, CHARSET_HINT ", or utf-8 if it only has stray bytes",
				"%s is not UTF-8, and without a charset the new text would be", name);
	return box_fail(error, BOX_BAD_ENCODING,
			"give UTF-8 and no charset, or write the whole file again in the other one",
			"%s is UTF-8, and the new text would be %s", name,
			converts ? charset_name(charset) : "in another charset");
}

bool refuse_undecodable(const char *name, const struct charset *charset, GError **error)
{
	return box_fail(error, BOX_BAD_ENCODING, "name the charset that it is in, or none for UTF-8",
			"%s holds bytes that are not text in the charset %s", name, charset_name(charset));
}

bool refuse_mixed_append(int fd, const char *name, enum text_kind added, struct charset *charset, GError **error)
{
	g_autofree char *chunk = g_malloc(CHUNK);
	g_autoptr(GString) text = g_string_new(NULL);
	struct text_scan scan = { 0 };
	bool decodes = true, converts = !charset_is_utf8(charset);
	ssize_t got = 1;

	for (off_t at = 0; got > 0; at += got) {
		if ((got = TEMP_FAILURE_RETRY(pread(fd, chunk, CHUNK, at))) < 0)
			return box_fail_errno(error, "cannot read %s", name);
		if (at == 0 && (converts || (added != TEXT_OTHER && !charset_name(charset))) &&
		    !refuse_wide_text(chunk, got, name, error))
			return false;
		if (added == TEXT_ASCII)
			return true;
		text_scan_add(&scan, chunk, got);
		if (converts)
			decodes &= charset_decode(charset, chunk, got, got == 0, g_string_truncate(text, 0));
		else if (scan.kind == TEXT_OTHER)
			break;
	}
	return refuse_mixed_encodings(name, text_scan_end(&scan), added, charset, error) &&
	       (decodes || refuse_undecodable(name, charset, error));
}
