/* box fs glob */
#include "box-fs/commands.h"
#include "box-fs/search/listing.h"
#include "box-fs/search/scope.h"
#include "common/base/json.h"
#include "common/tools/tool.h"

static bool print_entry(struct listing *listing, const struct walk_entry *entry)
{
	const char *path = listing_path(listing, entry->path.full);

	if (entry->failure) {
		listing_problem(listing, walk_error(path, entry->failure));
		return true;
	}
	listing->matched = true;
	if (listing->as_json)
		return listing_add_json(listing, box_json_text(path));
	listing_append(listing, path, strlen(path));
	return listing_end_line(listing);
}

static int run_glob(const struct box_flags *flags, char **arguments, GError **error)
{
	g_autoptr(BoxSpec) spec = box_tool_spec(flags, error);
	g_auto(Scope) scope = spec ? scope_choose(spec, arguments[1], arguments[0]) : (struct scope){ 0 };
	g_autoptr(Glob) glob = spec ? box_glob_parse((const char *[]){ scope.glob, NULL }, error) : NULL;
	g_autoptr(Walk) walk = glob ? listing_walk(spec, scope.path, glob, true, error) : NULL;
	struct listing listing;
	struct walk_entry entry;

	if (!walk)
		return 0;
	listing_begin(&listing, scope.path, flags->json);
	while (walk_next(walk, &entry) && print_entry(&listing, &entry))
		continue;
	return listing_end(&listing, walk, !walk_check_filter(walk, error));
}

const struct box_command fs_glob_command = {
	.name = "fs glob",
	.arguments = "PATTERN [PATH]",
	.summary = "List the files and directories whose paths match a pattern",
	.options = { listing_options, box_session_options, box_workspace_options, box_profile_options },
	.min_arguments = 1,
	.max_arguments = 2,
	.failure_status = EXIT_TROUBLE,
	.run = run_glob,
};
