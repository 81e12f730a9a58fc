/* box's side of box-exec/file-record.h. Nothing in an answer is trusted. */
#pragma once

#include "box-exec/backends/remote/sync-state.h"

/* It must read the record's content, if any, even when it fails. `error` is NULL once one has failed. */
typedef bool batch_taker(struct mirror *mirror, const struct file_record *record, const char *path, void *user,
			 GError **error);

/*
 * Ends the batch that has been written to mirror->out, and passes the answer's records to `take`, which may be NULL.
 * It fails with BOX_SESSION_LOST if the stream has ended or is out of step.
 */
bool batch_finish(struct mirror *mirror, batch_taker *take, void *user, GError **error);

/* Sets *error, unless it is set already, from a FILE_REFUSED. */
void batch_explain_refusal(const struct file_record *record, const char *path, GError **error);

/* Between batches: whether box-init has sent something unasked. It does not block. */
bool batch_has_news(const struct mirror *mirror);

struct stamp stamp_of_record(const struct file_record *record);
