/* A few signatures are enough to name a refusal. libmagic would parse a stranger's file outside any sandbox. */
#include "box-fs/binary.h"

#include "box-fs/encoding.h"
#include "common/base/file.h"

#include <errno.h>
#include <unistd.h>

enum {
	SAMPLE = 8 << 10,
	MAX_IMAGE = 3840 << 10, /* 5 MiB as base64, which is the most that some model APIs take */
	BYTES_PER_CONTROL = 32, /* random bytes have a control character in every ten */
};

static const struct signature {
	const char *type, *bytes;
	size_t offset;
	bool needs_nul; /* a text could start so too */
} signatures[] = {
	{ "image/png", "\x89PNG\r\n\x1a\n", 0, false },
	{ "image/jpeg", "\xff\xd8\xff", 0, false },
	{ "image/gif", "GIF87a", 0, true },
	{ "image/gif", "GIF89a", 0, true },
	{ "image/webp", "WEBP", 8, true },
	{ "image/avif", "ftypavif", 4, true },
	{ "image/heic", "ftypheic", 4, true },
	{ "image/tiff", "II*", 0, true },
	{ "image/bmp", "BM", 0, true },
	{ "video/mp4", "ftyp", 4, true },
	{ "audio/wav", "WAVE", 8, true },
	{ "audio/mpeg", "ID3", 0, true },
	{ "application/ogg", "OggS", 0, true },
	{ "application/pdf", "%PDF-", 0, false },
	{ "application/zip", "PK\3\4", 0, false },
	{ "application/gzip", "\x1f\x8b", 0, false },
	{ "application/zstd", "\x28\xb5\x2f\xfd", 0, false },
	{ "application/x-xz", "\3757zXZ", 0, false },
	{ "application/x-bzip2", "1AY&SY", 4, false },
	{ "application/x-7z-compressed", "7z\xbc\xaf", 0, false },
	{ "application/x-tar", "ustar", 257, true },
	{ "application/x-elf", "\177ELF", 0, false },
	{ "application/x-msdownload", "MZ", 0, true },
	{ "application/x-ole-storage", "\xd0\xcf\x11\xe0", 0, false },
	{ "application/vnd.sqlite3", "SQLite format 3", 0, true },
};

/* A log with a stray NUL is still text. */
static bool is_dense_with_controls(const char *bytes, size_t length)
{
	size_t controls = 0;

	for (size_t i = 0; i < length; i++)
		controls += (guchar)bytes[i] < ' ' && (!bytes[i] || !strchr("\a\b\t\n\v\f\r\033", bytes[i]));
	return controls > 1 && controls * BYTES_PER_CONTROL > length;
}

const char *binary_type(int fd, bool by_signature_only)
{
	char start[SAMPLE];
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd, start, sizeof(start), 0));

	if (got <= 0 || wide_text_name(start, got))
		return NULL;
	bool has_nul = memchr(start, '\0', got);

	for (const struct signature *known = signatures; known < signatures + G_N_ELEMENTS(signatures); known++) {
		size_t length = strlen(known->bytes);

		if (known->offset + length <= (size_t)got && memcmp(start + known->offset, known->bytes, length) == 0 &&
		    (has_nul || !known->needs_nul))
			return known->type;
	}
	return !by_signature_only && has_nul && is_dense_with_controls(start, got) ? "application/octet-stream" : NULL;
}

json_t *read_binary(int fd, const struct stat *st, const char *name, const char *type, GError **error)
{
	static const char *const shown[] = { "image/png", "image/jpeg", "image/gif", "image/webp", NULL };

	if (!g_strv_contains(shown, type)) {
		box_fail(error, BOX_BAD_ENCODING,
			 "convert it with a command to text or to PNG, or read its bytes with encoding=base64",
			 "%s is a binary file of the type %s (%jd bytes)", name, type, (intmax_t)st->st_size);
		return NULL;
	}
	g_autoptr(GString) bytes = box_read_all(fd, MAX_IMAGE);

	if (!bytes && errno == EFBIG)
		box_fail(error, BOX_TOO_LARGE, "make a smaller copy with a command, and read that",
			 "%s is an image (%s) of %jd bytes, and the limit is %d", name, type, (intmax_t)st->st_size,
			 MAX_IMAGE);
	else if (!bytes)
		box_fail_errno(error, "cannot read %s", name);
	if (!bytes)
		return NULL;
	g_autofree char *data = g_base64_encode((const guchar *)bytes->str, bytes->len);

	return json_pack("{sb ss ss sI}", "ok", true, "mime_type", type, "data", data, "size_bytes",
			 (json_int_t)bytes->len);
}
