#include "box-image/cli/result.h"

#include "common/base/json.h"

#include <stdio.h>

void result_print(const struct box_flags *flags, const char *name, const char *how, json_t *image)
{
	if (!flags->json) {
		printf("%s: %s, %s\n", name, how, box_json_string(image, "digest"));
		return;
	}
	json_t *reply = json_pack("{sb}", "ok", true);

	json_object_update(reply, image);
	box_json_print_new(reply);
}
