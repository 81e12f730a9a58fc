#include "box-fs/change-file.h"

#include "common/audit/audit.h"
#include "common/base/json.h"
#include "common/workspace/checkpoint.h"
#include "common/workspace/workspace.h"

/* Its length is that of the edited file, once there is one. */
static GString *edit_and_measure(const GString *old, void *user, GError **error)
{
	struct box_change *asked = user;
	GString *edited = asked->edit(old, asked->user, error);

	asked->length = edited ? edited->len : 0;
	return edited;
}

static bool apply(const struct box_spec *spec, const char *name, struct box_change *asked, GError **error)
{
	g_autoptr(BoxWorkspace) workspace = box_workspace_open(spec, error);
	struct box_change measured = *asked;

	if (asked->edit) {
		measured.edit = edit_and_measure;
		measured.user = asked;
	}
	return workspace && box_workspace_write(workspace, name, &measured, error);
}

json_t *change_file(const struct box_spec *spec, const char *name, const struct box_change *change, GError **error)
{
	struct box_change asked = *change;
	g_autofree char *checkpoint = spec->checkpoint ? box_checkpoint_save(spec, error) : NULL;
	bool refused = spec->checkpoint && !checkpoint;
	bool done = !refused && apply(spec, name, &asked, error);
	const char *action = asked.append ? "append" : "write";
	json_t *fields =
		json_pack("{ss so so ss* sI}", "action", asked.edit ? "edit" : action, "path", box_json_text(name),
			  "workspace", box_json_text(spec->workspace), "checkpoint", checkpoint, "bytes",
			  (json_int_t)asked.length + (asked.rest ? (json_int_t)asked.rest->length : 0));

	(refused ? box_audit_refused : box_audit_outcome)(fields, *error);
	/* The message of an edit that does not apply may quote the file. */
	if (asked.edit && !refused)
		json_object_del(fields, "error");
	box_audit(spec, "file", fields);
	return done ? json_pack("{sb so ss*}", "ok", true, "path", box_json_text(name), "checkpoint", checkpoint)
		    : NULL;
}
