#include "box-image/cli/commands.h"
#include "common/base/json.h"
#include "common/images/image.h"

static int run_list(const struct box_flags *flags G_GNUC_UNUSED, char **arguments G_GNUC_UNUSED, GError **error)
{
	json_t *entries = box_image_entries(error);

	if (entries)
		box_json_print_new(json_pack("{sbso}", "ok", true, "images", entries));
	return 0;
}

const struct box_command image_list_command = {
	.name = "image list",
	.summary = "List the images in the store",
	.run = run_list,
};
