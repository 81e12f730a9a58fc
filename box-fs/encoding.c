#include "box-fs/encoding.h"

#include "box-fs/charset.h"

static bool starts_with(const char *bytes, size_t length, const char *mark, size_t mark_length)
{
	return length >= mark_length && memcmp(bytes, mark, mark_length) == 0;
}

bool starts_with_bom(const char *bytes, size_t length)
{
	return starts_with(bytes, length, BOM, strlen(BOM));
}

const char *wide_text_name(const char *start, size_t length)
{
	if (starts_with(start, length, "\xff\xfe\0\0", 4) || starts_with(start, length, "\0\0\xfe\xff", 4))
		return "UTF-32";
	return charset_of_mark(start, length) ? "UTF-16" : NULL;
}

bool refuse_wide_text(const char *start, size_t length, const char *name, GError **error)
{
	const char *wide = wide_text_name(start, length);

	if (!wide)
		return true;
	return box_fail(error, BOX_BAD_ENCODING, "convert it to UTF-8 with iconv, or read its bytes as base64",
			"%s is in %s, going by its byte-order mark", name, wide);
}
