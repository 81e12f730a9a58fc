/* Reads the audit log's files as one sequence of records, oldest first. */
#pragma once

#include "common/base/error.h"

struct log_reader {
	bool (*matches)(const json_t *record);
	void (*show)(const json_t *record);
	gint64 last; /* start this many matches before the end; -1 for all */
	bool follow; /* until stdout is closed */
};

/* Lines that are no records are passed over, with a warning. */
bool log_read(const struct log_reader *reader, GError **error);
