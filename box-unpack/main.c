/* Parses an archive for common/workspace/unpack.h, with no right but to read it and report on it. See box-unpack(8). */
#include "box-unpack/layer.h"
#include "common/base/json.h"
#include "common/spec/self-confine.h"
#include "common/workspace/unpack-record.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <linux/futex.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MEMORY_BYTES = 512 << 20, /* xz -9 needs 65 MiB, and zstd --long 128 */
	CPU_SEC = 600,
};

typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_read_free)

/* None of these calls can wait for anything but the caller, so the limit on CPU time also ends a hang. */
static bool confine(GError **error)
{
	const struct box_conditional_call conditional[] = {
		{ SCMP_SYS(read), SCMP_A0(SCMP_CMP_EQ, STDIN_FILENO, 0) },
		{ SCMP_SYS(pread64), SCMP_A0(SCMP_CMP_EQ, STDIN_FILENO, 0) },
		{ SCMP_SYS(lseek), SCMP_A0(SCMP_CMP_EQ, STDIN_FILENO, 0) },
		{ SCMP_SYS(write), SCMP_A0(SCMP_CMP_EQ, STDOUT_FILENO, 0) },
		{ SCMP_SYS(mmap), SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_ANONYMOUS, MAP_ANONYMOUS) },
		{ SCMP_SYS(madvise), SCMP_A2(SCMP_CMP_EQ, MADV_DONTNEED, 0) },
		{ SCMP_SYS(futex), SCMP_A1(SCMP_CMP_EQ, FUTEX_WAKE_PRIVATE, 0) },
	};
	const struct box_confinement confinement = {
		.who = "box-unpack",
		.calls = "brk clock_gettime exit_group getrandom mprotect mremap munmap rt_sigreturn sigaltstack",
		.conditional_calls = conditional,
		.conditional_count = G_N_ELEMENTS(conditional),
		.memory_bytes = MEMORY_BYTES,
		.cpu_sec = CPU_SEC,
	};

	return box_confine(&confinement, error);
}

static void send_record(enum box_unpack_kind kind, const void *bytes, size_t length)
{
	struct box_unpack_head head = { kind, length };

	if (fwrite(&head, sizeof(head), 1, stdout) != 1 || (length && fwrite(bytes, length, 1, stdout) != 1) ||
	    ((kind == BOX_UNPACK_END || kind == BOX_UNPACK_FAILURE) && fflush(stdout) != 0))
		_exit(EXIT_FAILURE);
}

static bool refuse_damage(Archive *reader, GError **error)
{
	const char *cause = archive_error_string(reader);

	return box_fail(error, BOX_BAD_ARCHIVE, "get the archive again", "the archive is truncated or damaged: %s",
			cause ? cause : "it cannot be read to its end");
}

static bool refuse_format(Archive *reader, GError **error)
{
	char start[512] = "";
	ssize_t length = pread(STDIN_FILENO, start, sizeof(start) - 1, 0);

	if (length == 0)
		return box_fail(error, BOX_BAD_ARCHIVE, NULL, "this is an empty file, not an archive");
	if (g_str_has_prefix(start, "PK"))
		return box_fail(error, BOX_BAD_ARCHIVE, "get the archive again",
				"the archive is truncated or damaged: the zip's directory is missing");
	if (strcasestr(start, "<html") || strcasestr(start, "<!doctype html"))
		return box_fail(error, BOX_BAD_ARCHIVE, "use the link that downloads the file, which may need a login",
				"this is an HTML page, not an archive");
	return box_fail(error, BOX_BAD_ARCHIVE, NULL, "this is not a zip or tar archive, or is a truncated one: %s",
			archive_error_string(reader));
}

/* Built without a compression library, libarchive warns that it would run a program instead. */
static void add_filters(Archive *reader)
{
	int (*const filters[])(Archive *) = { archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
					      archive_read_support_filter_xz, archive_read_support_filter_zstd };
	g_autoptr(Archive) trial = archive_read_new();

	for (size_t i = 0; i < G_N_ELEMENTS(filters); i++)
		if (filters[i](trial) == ARCHIVE_OK)
			filters[i](reader);
}

static bool send_entry(struct archive_entry *entry, bool undecoded, GError **error)
{
	const char *name = archive_entry_pathname(entry), *hard_link = archive_entry_hardlink(entry);
	const char *target = hard_link ?: archive_entry_symlink(entry);
	struct box_unpack_attributes attributes = {
		.size = archive_entry_size(entry),
		.mtime = archive_entry_mtime(entry),
		.mtime_nsec = archive_entry_mtime_nsec(entry),
		.mode = archive_entry_mode(entry),
		.flags = (hard_link ? BOX_UNPACK_HARD_LINK : 0) | (undecoded || !name ? BOX_UNPACK_UNDECODED : 0) |
			 (archive_entry_is_encrypted(entry) ? BOX_UNPACK_ENCRYPTED : 0),
	};
	g_autoptr(GString) record = g_string_new_len((const char *)&attributes, sizeof(attributes));

	g_string_append_c(g_string_append(record, name ?: "?"), '\0');
	if (target)
		g_string_append_c(g_string_append(record, target), '\0');
	if (record->len > BOX_UNPACK_MAX_RECORD)
		return box_fail(error, BOX_TOO_LARGE, NULL, "an entry's name is longer than %d KiB",
				BOX_UNPACK_MAX_RECORD >> 10);
	send_record(BOX_UNPACK_ENTRY, record->str, record->len);
	return true;
}

static bool send_data(Archive *reader, GError **error)
{
	char block[BOX_UNPACK_MAX_RECORD];
	la_ssize_t got;

	do {
		got = archive_read_data(reader, block, sizeof(block));
		if (got < 0)
			return refuse_damage(reader, error);
		send_record(BOX_UNPACK_DATA, block, got);
	} while (got > 0);
	return true;
}

/* libarchive takes a tar that is cut between two entries for a whole one. */
static bool check_end(Archive *reader, GError **error)
{
	return (archive_format(reader) & ARCHIVE_FORMAT_BASE_MASK) != ARCHIVE_FORMAT_TAR ||
	       archive_filter_bytes(reader, 0) > archive_read_header_position(reader) || refuse_damage(reader, error);
}

/* libarchive's own reader of descriptors calls fstat, which the C library makes with a call that can take a path. */
static la_ssize_t read_input(Archive *reader, void *user G_GNUC_UNUSED, const void **bytes)
{
	static char block[64 << 10];
	ssize_t got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, block, sizeof(block)));

	if (got < 0)
		archive_set_error(reader, errno, "%s", strerror(errno));
	*bytes = block;
	return got;
}

static la_int64_t seek_input(Archive *reader G_GNUC_UNUSED, void *user G_GNUC_UNUSED, la_int64_t offset, int whence)
{
	off_t reached = lseek(STDIN_FILENO, offset, whence);

	return reached < 0 ? ARCHIVE_FATAL : reached;
}

/* All that needs a file, such as a character set's module, is done here. No byte of the archive is read. */
static bool prepare(Archive *reader, const char *charset, GError **error)
{
	/* libarchive takes the names' encoding from the process. */
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	add_filters(reader);
	archive_read_support_format_tar(reader);
	/* Only a zip's directory, at its end, has the modes and says which entries are links. */
	archive_read_support_format_zip_seekable(reader);
	if (charset && archive_read_set_format_option(reader, NULL, "hdrcharset", charset) != ARCHIVE_OK)
		return box_fail(error, BOX_USAGE, "iconv --list names them", "%s is not a character set", charset);
	archive_read_set_read_callback(reader, read_input);
	archive_read_set_seek_callback(reader, seek_input);
	archive_read_set_callback_data(reader, NULL); /* it crashes if there was no such call */
	return lseek(STDIN_FILENO, 0, SEEK_SET) == 0 || box_fail_errno(error, "cannot read the archive");
}

static bool send_entries(Archive *reader, const char *charset, GError **error)
{
	struct archive_entry *entry;
	int status;

	while ((status = archive_read_next_header(reader, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN)
		if (!send_entry(entry, status == ARCHIVE_WARN && charset, error) ||
		    (archive_entry_filetype(entry) == AE_IFREG && !send_data(reader, error)))
			return false;
	return status == ARCHIVE_EOF || refuse_damage(reader, error);
}

static bool send_archive(Archive *reader, const char *charset, GError **error)
{
	if (!prepare(reader, charset, error) || !confine(error))
		return false;
	if (archive_read_open1(reader) != ARCHIVE_OK)
		return refuse_format(reader, error);
	if (!send_entries(reader, charset, error) || !check_end(reader, error))
		return false;
	send_record(BOX_UNPACK_END, NULL, 0);
	return true;
}

/* The locale stays C, in which libarchive leaves a name's bytes alone. In UTF-8 it would normalise them. */
static bool send_layer(Archive *reader, const char *digest, GError **error)
{
	Archive *compressed = archive_read_new();
	g_autofree char *diff_id = NULL;

	add_filters(compressed);
	layer_connect(reader, compressed);
	if (!confine(error))
		return false;
	if (archive_read_open1(reader) != ARCHIVE_OK)
		box_fail(error, BOX_BAD_ARCHIVE, NULL, "it is not a tar archive, or is a truncated one: %s",
			 archive_error_string(reader));
	else if (send_entries(reader, NULL, error) && !(diff_id = layer_finish(reader)))
		refuse_damage(reader, error);
	if ((digest && !layer_check_digest(digest, error)) || !diff_id)
		return false;
	send_record(BOX_UNPACK_END, diff_id, strlen(diff_id));
	return true;
}

int main(int argc, char **argv)
{
	static char output[64 << 10];
	bool is_layer = argc > 1 && g_str_equal(argv[1], "--layer");
	GError *error = NULL;
	struct stat st;

	if (is_layer ? argc > 3
		     : argc > 2 || (argc == 2 && *argv[1] == '-') || fstat(STDIN_FILENO, &st) < 0 ||
			       !S_ISREG(st.st_mode)) {
		fputs("usage: box-unpack [CHARSET | --layer [DIGEST]] <ARCHIVE\n", stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	(void)setvbuf(stdout, output, _IOFBF, sizeof(output));
	/* libarchive takes the times' zone from the process. */
	g_setenv("TZ", "UTC0", TRUE);
	tzset();
	Archive *reader = archive_read_new();

	if (is_layer ? send_layer(reader, argv[2], &error) : send_archive(reader, argv[1], &error))
		_exit(EXIT_SUCCESS); /* an exit handler might make a call that is not allowed */
	const char *failure = box_json_dump(box_error_to_json(error));

	send_record(BOX_UNPACK_FAILURE, failure, strlen(failure));
	_exit(EXIT_FAILURE);
}
