#include "box-exec/cli/spool.h"

#include "common/base/file.h"
#include "common/workspace/session-files.h"

#include <errno.h>
#include <sys/sendfile.h>

enum {
	IN_MEMORY = 1 << 20
};

static void spill(struct spool *spool)
{
	if (!spool->has_file)
		spool->has_file = (spool->file = box_open_spool()) >= 0;
	if (spool->has_file && box_write_all(spool->file, spool->recent->str, spool->recent->len))
		g_string_truncate(spool->recent, 0);
	else
		spool->failure = errno;
}

void spool_add(struct spool *spool, const char *bytes, size_t length)
{
	gint64 taken = spool->failure ? 0 : MIN((gint64)length, ((gint64)SPOOL_MAX_MIB << 20) - spool->held);

	if (!spool->recent)
		spool->recent = g_string_new(NULL);
	g_string_append_len(spool->recent, bytes, taken);
	spool->total += (gint64)length;
	spool->held += taken;
	if (taken > 0 && spool->recent->len > IN_MEMORY)
		spill(spool);
}

bool spool_write(const struct spool *spool, gint64 length, int to)
{
	off_t done = 0, in_file = length ? MIN(length, spool->held - (gint64)spool->recent->len) : 0;

	while (done < in_file)
		if (sendfile(to, spool->file, &done, in_file - done) <= 0)
			return false;
	return done == length || box_write_all(to, spool->recent->str, length - done);
}

void spool_clear(struct spool *spool)
{
	if (spool->recent)
		g_string_free(spool->recent, TRUE);
	if (spool->has_file)
		box_close_fd(&spool->file);
}
