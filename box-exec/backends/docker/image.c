#include "box-exec/backends/docker/image.h"

#include "box-exec/backends/docker/engine.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/json.h"
#include "common/images/credentials.h"
#include "common/images/reference.h"

#ifdef __aarch64__
#define ARCHITECTURE "arm64"
#else
#define ARCHITECTURE "amd64"
#endif

#define NAME_HINT "check --image or box.local.image; for a private image, log in with `docker login` or `podman login`"

enum {
	LONGEST_REFERENCE = 512,
	NOTICE_INTERVAL_US = 100000,
};

struct pull {
	const char *image;
	json_t *layers; /* by id: how much of each has come */
	gint64 noticed_at;
	char *failure;
};

/* It becomes part of a URL's path. */
static bool is_reference(const char *image)
{
	return g_ascii_isalnum(*image) && strlen(image) <= LONGEST_REFERENCE && !strstr(image, "..") &&
	       !strstr(image, "//") && !image[strspn(image, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/:@")];
}

static void show_progress(struct pull *pull, const char *status)
{
	json_int_t done = 0, total = 0;
	const char *id;
	json_t *layer;

	json_object_foreach (pull->layers, id, layer) {
		done += CLAMP(box_json_int(layer, "current"), 0, G_MAXINT64 >> 24);
		total += CLAMP(box_json_int(layer, "total"), 0, G_MAXINT64 >> 24);
	}
	g_autofree char *done_text = g_format_size(done), *total_text = g_format_size(total);

	if (total > 0)
		provider_notice("pulling %s: %s of %s (%s)", pull->image, done_text, total_text, status);
	else
		provider_notice("pulling %s: %s", pull->image, status);
	pull->noticed_at = g_get_monotonic_time();
}

/* The status is 200 by now, so a failure comes as a line. */
static bool on_line(const json_t *line, void *user)
{
	struct pull *pull = user;
	const char *failure = box_json_string(json_object_get(line, "errorDetail"), "message");
	const char *id = box_json_string(line, "id"), *status = box_json_string(line, "status");
	json_t *layer = id ? json_object_get(pull->layers, id) : NULL;

	pull->failure = g_strdup(failure ? failure : box_json_string(line, "error"));
	if (id && g_strcmp0(status, "Downloading") == 0)
		json_object_set(pull->layers, id, json_object_get(line, "progressDetail"));
	else if (layer && g_strcmp0(status, "Download complete") == 0)
		json_object_set(layer, "current", json_object_get(layer, "total"));
	if (status && g_get_monotonic_time() - pull->noticed_at > NOTICE_INTERVAL_US)
		show_progress(pull, status);
	return !pull->failure;
}

/* The engine keeps no logins: its client sends one with each pull. */
static char *login_header(const struct box_reference *reference, GError **error)
{
	json_auto_t *login = box_credentials_find(reference->registry, reference->repository, error);

	if (!login)
		return NULL;
	json_object_set_new(login, "serveraddress", json_string(reference->registry));
	g_autofree char *text = box_json_dump(login), *encoded = g_base64_encode((const guchar *)text, strlen(text));

	return g_strconcat("X-Registry-Auth: ", g_strdelimit(g_strdelimit(encoded, "+", '-'), "/", '_'), NULL);
}

static bool pull_image(const char *image, GError **error)
{
	json_auto_t *layers = json_object();
	struct pull pull = { .image = image, .layers = layers };
	g_autoptr(GError) refusal = NULL, no_login = NULL;
	g_auto(BoxReference) reference = { 0 };
	g_autofree char *header =
		box_reference_parse(image, &reference, NULL) ? login_header(&reference, &no_login) : NULL;
	g_auto(EngineCall) call = { "POST", .line = on_line, .user = &pull, .header = header };
	/* Podman may seek a short name in other registries than Docker Hub, and would give them the login. */
	const char *name = header ? reference.name : image;
	/* Without a tag, the engine would pull every one. */
	const char *tag = strpbrk(strrchr(name, '/') ?: name, ":@") ? "" : "&tag=latest";

	provider_notice("pulling %s", image);
	engine_call(&call, &refusal, "/images/create?fromImage=%s%s", name, tag);
	g_autofree char *failure = pull.failure;
	const char *hint = no_login ? no_login->message : NAME_HINT;

	if (!failure && !refusal)
		return true;
	/* Docker tells of a registry's refusal by its status, and Podman in a line like any later failure. */
	if (failure && !strstr(failure, "reading manifest"))
		hint = "try again, or check the image with `docker pull`";
	return box_fail(error, BOX_BAD_IMAGE, hint, "cannot pull the image %s: %s", image, failure ?: refusal->message);
}

static bool check_platform(const char *image, const json_t *description, GError **error)
{
	const char *system = box_json_string(description, "Os");
	const char *architecture = box_json_string(description, "Architecture");

	return (g_strcmp0(system, "linux") == 0 && g_strcmp0(architecture, ARCHITECTURE) == 0) ||
	       box_fail(error, BOX_BAD_IMAGE, "use an image that is built for linux/" ARCHITECTURE,
			"the image %s is for another architecture: %s/%s, not linux/" ARCHITECTURE, image,
			system ? system : "?", architecture ? architecture : "?");
}

static bool inspect(const char *image, struct engine_call *call, GError **error)
{
	if (!is_reference(image))
		return box_fail(error, BOX_BAD_IMAGE, "write [REGISTRY/]NAME[:TAG]",
				"\"%.200s\" is not an image's name", image);
	if (engine_call(call, error, "/images/%s/json", image))
		return true;
	if (call->status != 404)
		return call->status ? box_refine(error, BOX_BAD_IMAGE, NAME_HINT) : false;
	g_clear_error(error);
	if (provider.spec->trial)
		return box_fail(error, BOX_NOT_TRIED, "run `box doctor --backend docker`, which pulls it",
				"the engine at %s answers, but does not have the image %s yet", engine_address(),
				image);
	return pull_image(image, error) && engine_call(call, error, "/images/%s/json", image);
}

json_t *image_obtain(GError **error)
{
	const char *image = provider.spec->image ? provider.spec->image : BOX_DEFAULT_IMAGE;
	g_auto(EngineCall) call = { .method = "GET" };

	return inspect(image, &call, error) && check_platform(image, call.answer, error) ? json_incref(call.answer)
											 : NULL;
}
