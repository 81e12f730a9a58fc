/* Packs a skill for box-skill, which so starts without loading libarchive. See box-skill-archive(8). */
#include "box-skill/archive/pack.h"
#include "common/base/json.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

enum {
	DIRECTORY_FD = 3
};

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;

	if (argc != 5 || !g_str_equal(argv[1], "pack")) {
		fputs("usage: box-skill-archive pack PATH NAME OUTPUT 3<DIRECTORY\n", stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGXFSZ, SIG_IGN); /* so that ulimit -f is an error, after which a part of a zip is removed */
	/* libarchive takes the names' encoding and the times' zone from the process. */
	(void)setlocale(LC_CTYPE, "C.UTF-8");
	g_setenv("TZ", "UTC0", TRUE);
	tzset();
	if (pack_zip(DIRECTORY_FD, argv[2], argv[3], argv[4], &error))
		return 0;
	box_json_print_new(box_error_to_json(error));
	return 1;
}
