#include "box-exec/backends/provider/serve.h"

#include "box-exec/backends/provider/message.h"
#include "common/base/json.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

struct provider provider;

bool provider_begin(const char *program)
{
	struct stat st;

	if (fstat(PROVIDER_CONTROL, &st) < 0 || !S_ISSOCK(st.st_mode)) {
		fprintf(stderr, "%s is part of a sandbox, and only box starts it; see %s(8)\n", program, program);
		return false;
	}
	fcntl(PROVIDER_CONTROL, F_SETFD, FD_CLOEXEC);
	signal(SIGPIPE, SIG_IGN);
	json_set_alloc_funcs(g_malloc, g_free);
	return true;
}

void provider_end(void)
{
	box_spec_free(provider.spec);
	g_free(provider.id);
	g_free(provider.scratch_path);
	json_decref(provider.description);
	provider = (struct provider){ 0 };
}

void provider_notice(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	json_auto_t *notice = json_pack("{so}", "text", box_json_text(text));

	message_send(PROVIDER_CONTROL, BOX_FRAME_NOTICE, notice);
}

void provider_report_unsaved(const GError *error)
{
	json_auto_t *notice = json_pack("{so}", "unsaved", box_error_to_json(error));

	message_send(PROVIDER_CONTROL, BOX_FRAME_NOTICE, notice);
}

bool provider_is_abandoned(void)
{
	return poll(&(struct pollfd){ PROVIDER_CONTROL, POLLRDHUP, 0 }, 1, 0) > 0;
}

void provider_unenforced(const char *what)
{
	json_t *unenforced = json_object_get(provider.description, "unenforced");

	if (!box_json_contains(unenforced, what))
		json_array_append_new(unenforced, json_string(what));
}

void provider_set_limit(const char *limit, const char *means)
{
	json_object_set_new(json_object_get(provider.description, "limits"), limit,
			    json_string(means ? means : "none"));
	if (!means)
		provider_unenforced(limit);
}

void provider_warn(const char *problem, const char *fix)
{
	json_array_append_new(json_object_get(provider.description, "warnings"),
			      json_pack("{so so}", "problem", box_json_text(problem), "fix", box_json_text(fix)));
}

static bool start(const struct provider_operations *operations, const json_t *request, GError **error)
{
	provider = (struct provider){
		.spec = box_spec_from_json(json_object_get(request, "spec")),
		.id = g_strdup(box_json_string(request, "id")),
		.scratch_path = g_strdup(box_json_string(request, "scratch_path")),
		.description = json_pack("{sb s[] s[] s{} s[]}", "isolated", true, "unenforced", "stand_ins", "limits",
					 "warnings"),
	};
	return operations->start(error);
}

static bool add_mount(const struct provider_operations *operations, const json_t *json, GError **error)
{
	struct box_mount mount = { (char *)box_json_string(json, "source"), (char *)box_json_string(json, "target"),
				   box_json_bool(json, "writable") };

	if (!operations->add_mount(&mount, error))
		return false;
	if (*mount.source)
		box_spec_set_mount(provider.spec, &mount);
	else
		g_ptr_array_remove(provider.spec->mounts, (void *)box_spec_find_mount(provider.spec, mount.target));
	return true;
}

static void carry_out(const struct provider_operations *operations, const json_t *request, GError **error)
{
	const char *op = box_json_string(request, "op");

	if (provider.spec)
		json_object_update(provider.spec->protected, json_object_get(request, "protected"));
	if (g_strcmp0(op, "start") == 0)
		start(operations, request, error);
	else if (g_strcmp0(op, "listen") == 0 && operations->listen)
		operations->listen(json_object_get(request, "places"), error);
	else if (g_strcmp0(op, "add_mount") == 0)
		add_mount(operations, json_object_get(request, "mount"), error);
	else if (g_strcmp0(op, "prepare") == 0 && operations->prepare)
		operations->prepare(error);
	else if (g_strcmp0(op, "explain_loss") == 0 && operations->explain_loss)
		operations->explain_loss(error);
}

bool provider_serve(const struct provider_operations *operations)
{
	enum box_frame_type type;
	json_auto_t *request = message_receive(PROVIDER_CONTROL, &type);
	g_autoptr(GError) error = NULL;

	if (!request)
		return false;
	carry_out(operations, request, &error);
	json_auto_t *reply =
		error ? box_error_to_json(error)
		      : json_pack("{sb sO si}", "ok", true, "description", provider.description, "init", provider.init);

	return message_send(PROVIDER_CONTROL, BOX_FRAME_REPLY, reply);
}
