#include "common/base/input.h"

#include "common/base/file.h"
#include "common/base/json-skim.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAX_VALUES = 100000
};

bool box_fail_to_read_input(GError **error)
{
	if (errno == EBADF)
		return box_fail(error, BOX_FAILED, "give it a pipe or a file; </dev/null is an empty one",
				"cannot read standard input: it is closed");
	return box_fail_errno(error, "cannot read standard input");
}

static bool is_file_longer_than(size_t limit)
{
	struct stat st;

	return fstat(STDIN_FILENO, &st) == 0 && S_ISREG(st.st_mode) &&
	       st.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR) > (off_t)limit;
}

GString *box_read_json_input(size_t limit, const char *hint, GError **error)
{
	bool too_long = is_file_longer_than(limit);
	g_autoptr(GString) text = too_long ? NULL : box_read_all(STDIN_FILENO, limit);

	if (too_long || (!text && errno == EFBIG))
		box_fail(error, BOX_TOO_LARGE, hint, "the request is over the limit of %zu MiB", limit >> 20);
	else if (!text)
		box_fail_to_read_input(error);
	else if (box_json_count_values(text->str, text->len) > MAX_VALUES)
		box_fail(error, BOX_TOO_LARGE, "put the data in a file", "the request holds more than %d values",
			 MAX_VALUES);
	else
		return g_steal_pointer(&text);
	return NULL;
}
