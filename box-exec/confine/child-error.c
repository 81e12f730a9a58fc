#include "box-exec/confine/child-error.h"

#include "common/base/file.h"
#include "common/base/json.h"

#include <unistd.h>

#define MAX_REPORT (1 << 16)

void child_error_exit(int report, const GError *failure)
{
	if (failure) {
		const char *text = box_json_dump(box_error_to_json(failure));

		box_write_all(report, text, strlen(text));
	}
	_exit(failure != NULL);
}

bool child_error_read(int report, GError **error)
{
	g_autoptr(GString) text = box_read_all(report, MAX_REPORT);

	if (!text)
		return box_fail_errno(error, "cannot hear from the sandbox");
	if (text->len == 0)
		return true;
	json_auto_t *failure = json_loadb(text->str, text->len, 0, NULL);

	return box_error_from_json(failure, error);
}
