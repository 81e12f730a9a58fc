/* box mcp serve */
#include "box-mcp/cli/commands.h"
#include "box-mcp/serve/serve.h"
#include "box-mcp/serve/stdio.h"
#include "common/base/program.h"

#include <unistd.h>

/* A program of its own, so that no other use of box-mcp loads the HTTP library. */
static void become_http_server(const struct box_flags *flags, GError **error)
{
	g_autofree char *path = box_program_path("box-mcp-http");
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	if (!path) {
		box_fail(error, BOX_FAILED, "install box again", "the program box-mcp-http is missing");
		return;
	}
	g_strv_builder_add_many(builder, path, "serve", flags->json ? "--json" : NULL, NULL);
	serve_repeat_flags(flags, builder, &mcp_serve_command);
	g_auto(GStrv) words = g_strv_builder_end(builder);

	execv(path, words);
	box_fail_errno(error, "cannot run %s", path);
}

static int run_serve(const struct box_flags *flags, G_GNUC_UNUSED char **arguments, GError **error)
{
	if (serve_flags.http)
		become_http_server(flags, error);
	else if (serve_flags.token_file || serve_flags.no_token)
		box_fail(error, BOX_USAGE, "add --http PORT", "there is no token on standard input and output");
	else if (serve_start(flags, error))
		serve_stdio(error);
	return 0;
}

const struct box_command mcp_serve_command = SERVE_COMMAND(run_serve);
