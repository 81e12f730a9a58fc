#include "box-skill/cli/outcome.h"

#include "box-skill/install/digest.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/options/flags.h"

#include <stdio.h>

void outcome_add(json_t *outcomes, const char *name, const char *status, json_t *changes, bool as_json)
{
	json_t *outcome = json_pack("{sb so ss}", "ok", true, "name", box_json_text(name), "status", status);
	g_autofree char *shown = box_printable_line(name);
	g_autofree char *words = g_strdelimit(g_strdup(status), "_", ' ');

	json_object_update(outcome, changes);
	json_array_append_new(outcomes, outcome);
	if (as_json)
		return;
	printf("%s: %s\n", shown, words);
	digest_print_changes(changes);
}

void outcome_fail(json_t *outcomes, const char *name, const char *status, json_t *changes, const GError *failure,
		  bool as_json)
{
	outcome_add(outcomes, name, status, changes, as_json);
	json_object_update_new(json_array_get(outcomes, json_array_size(outcomes) - 1), box_error_to_json(failure));
	if (!as_json) {
		(void)fflush(stdout);
		box_print_error(failure);
	}
}

int outcome_finish(json_t *outcomes, bool as_json)
{
	g_autoptr(GError) failure = NULL;

	for (size_t i = 0; !failure && i < json_array_size(outcomes); i++)
		if (!box_json_bool(json_array_get(outcomes, i), "ok"))
			box_error_from_json(json_array_get(outcomes, i), &failure);
	json_auto_t *reply = failure ? box_error_to_json(failure) : json_pack("{sb}", "ok", true);

	json_object_set(reply, "skills", outcomes);
	if (as_json)
		box_json_print(reply);
	return failure ? BOX_EXIT_FAILURE : 0;
}
