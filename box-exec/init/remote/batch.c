#include "box-exec/init/remote/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct loan {
	struct loan *earlier;
	mode_t mode;
	char path[];
} * loans;

bool batch_fail(struct batch *batch, const char *verb, const char *path)
{
	if (!*batch->failure)
		snprintf(batch->failure, sizeof(batch->failure), "cannot %s %.200s in the sandbox: %s", verb, path,
			 strerror(errno));
	return false;
}

static bool borrow(const char *path, size_t length)
{
	struct loan *loan = calloc(1, sizeof(*loan) + length + 1);
	struct stat st;

	if (loan && lstat(memcpy(loan->path, path, length), &st) == 0) {
		mode_t needed = S_ISDIR(st.st_mode) ? S_IRWXU : S_IRUSR;

		if ((st.st_mode & needed) != needed && chmod(loan->path, st.st_mode | needed) == 0) {
			loan->mode = st.st_mode;
			loan->earlier = loans;
			loans = loan;
			return true;
		}
	}
	free(loan);
	return false;
}

bool rights_borrow(const char *path, bool itself)
{
	bool gained = false;

	if (errno != EACCES)
		return false;
	for (const char *end = path; (end = strchr(end + 1, '/'));)
		gained |= borrow(path, end - path);
	gained |= itself && borrow(path, strlen(path));
	errno = EACCES;
	return gained;
}

void rights_return(void)
{
	while (loans) {
		struct loan *loan = loans;

		chmod(loan->path, loan->mode);
		loans = loan->earlier;
		free(loan);
	}
}
