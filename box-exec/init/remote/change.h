/* Making the host's changes in the sandbox. */
#pragma once

#include "box-exec/init/remote/batch.h"

/* Each takes a record of that kind. They may use the rest of path's PATH_MAX bytes. */
void change_clear(struct batch *batch, char *path);
void change_target(struct batch *batch, const struct file_record *record, char *path);
void change_remove(struct batch *batch, const struct file_record *record, const char *path);
void change_put(struct batch *batch, const struct file_record *record, char *path);

/* After a batch's last change. */
void change_finish(struct batch *batch);
