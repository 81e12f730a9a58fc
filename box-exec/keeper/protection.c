#include "box-exec/keeper/protection.h"

#include "box-exec/keeper/undo.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/spec/protect.h"

enum {
	KEPT_OUTPUT = 2048
};

void protection_take_output(struct command *command, const char *bytes, size_t length)
{
	size_t kept = MIN(length, KEPT_OUTPUT);

	if (!keeper.sandbox.spec->project)
		return;
	if (!command->last_output)
		command->last_output = g_string_new(NULL);
	GString *text = g_string_append_len(command->last_output, bytes + length - kept, (gssize)kept);

	if (text->len > KEPT_OUTPUT)
		g_string_erase(text, 0, (gssize)(text->len - KEPT_OUTPUT));
}

static bool mentions(const GString *output, const char *text)
{
	return memmem(output->str, output->len, text, strlen(text)) != NULL;
}

/* The deepest guard comes first, and so a read-only one before the directories that lead to it. */
static char *explain_refusal(const GString *output)
{
	const struct box_spec *spec = keeper.sandbox.spec;

	if (!output || (!mentions(output, "ead-only file system") && !mentions(output, "resource busy")))
		return NULL;
	g_autoptr(GPtrArray) guards = box_protect_plan_part(spec, BOX_GUARDS_PROJECT, NULL);

	for (guint i = 0; guards && i < guards->len; i++) {
		const struct box_mount *guard = guards->pdata[i];
		const char *name = box_path_beneath(guard->source, spec->workspace) ?: guard->source;
		g_autofree char *shown = mentions(output, name) ? box_printable_line(name) : NULL;

		if (shown)
			return g_strdup_printf("%s is protected, since it decides what runs outside the sandbox; "
					       "the operator can give --unprotect %s",
					       shown, shown);
	}
	return NULL;
}

void protection_conclude(struct command *command)
{
	g_autofree char *undone = undo_check();

	if (undone)
		command->protection_notice = g_strconcat(undone, "; the operator can allow it with --unprotect", NULL);
	else if (keeper.sandbox.abilities->isolates)
		command->protection_notice = explain_refusal(command->last_output);
}
