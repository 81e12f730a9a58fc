/* Downloads one file for box-skill, which so starts without loading libcurl. See box-skill-fetch(8). */
#include "box-skill/fetch/download.h"
#include "box-skill/fetch/lfs.h"
#include "common/base/json.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

int main(int argc, char **argv)
{
	bool from_lfs = argc == 5 && g_str_equal(argv[1], "lfs");
	g_autoptr(GError) error = NULL;

	if (!from_lfs && (argc != 2 || *argv[1] == '-')) {
		fputs("usage: box-skill-fetch URL 3>FILE\n"
		      "       box-skill-fetch lfs REPOSITORY OID SIZE 3<>FILE\n",
		      stderr);
		return 2;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (from_lfs ? lfs_download(argv[2], argv[3], g_ascii_strtoll(argv[4], NULL, 10), &error)
		     : download(&(struct request){ .url = argv[1] }, &error))
		return 0;
	box_json_print_new(box_error_to_json(error));
	return 1;
}
