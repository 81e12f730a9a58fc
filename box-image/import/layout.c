#include "box-image/import/layout.h"

#include "box-image/store/manifest.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/reference.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

enum {
	MAX_NESTING = 4,
	MAX_NAMES_SHOWN = 1000, /* bytes */
};

int layout_open(int directory, const char *path, GError **error)
{
	BOX_AUTO_FD int found = box_openat2(directory, path, O_PATH, 0, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
	struct stat st;
	int fd = -1;

	if (found < 0 && errno == EXDEV)
		box_fail(error, BOX_BAD_IMAGE, NULL, "%.200s leads out of the image's files", path);
	else if (found < 0 ? errno == ENOENT : fstat(found, &st) == 0 && !S_ISREG(st.st_mode))
		box_fail(error, BOX_BAD_IMAGE, "save the image again", "the image lacks the file %.200s", path);
	else if (found < 0 || (fd = box_reopen(found, O_RDONLY)) < 0)
		box_fail_errno(error, "cannot open the image's %.200s", path);
	return fd;
}

/* Replaces *bytes with the file's. */
static json_t *read_document(int directory, const char *path, const char *digest, GString **bytes, GError **error)
{
	BOX_AUTO_FD int fd = layout_open(directory, path, error);

	if (*bytes)
		g_string_free(*bytes, TRUE);
	*bytes = fd < 0 ? NULL : box_read_all(fd, MANIFEST_MAX_BYTES);
	if (fd >= 0 && !*bytes)
		box_fail_errno(error, "cannot read the image's %.200s", path);
	return *bytes ? manifest_parse(*bytes, digest, error) : NULL;
}

static char *blob_path(const char *digest)
{
	return g_build_filename("blobs/sha256", box_digest_hex(digest), NULL);
}

static json_t *read_blob(int directory, const json_t *descriptor, GString **bytes, GError **error)
{
	const char *digest = box_json_string(descriptor, "digest");

	if (!box_is_digest(digest)) {
		box_fail(error, BOX_BAD_IMAGE, NULL, "the image's index has no SHA-256 digest");
		return NULL;
	}
	g_autofree char *path = blob_path(digest);

	return read_document(directory, path, digest, bytes, error);
}

/* What an element of index.json or of manifest.json calls its image. */
static char **labels_of(const json_t *element)
{
	const json_t *notes = json_object_get(element, "annotations");
	const char *label = box_json_string(notes, "io.containerd.image.name")
				    ?: box_json_string(notes, "org.opencontainers.image.ref.name");

	return label ? g_strdupv((char *[]){ (char *)label, NULL })
		     : box_json_to_strv(json_object_get(element, "RepoTags"));
}

/* A label is a whole name, or only a tag. */
static bool is_called(const char *label, const struct box_reference *wanted)
{
	g_auto(BoxReference) reference = { 0 };

	return g_strcmp0(label, wanted->tag) == 0 ||
	       (box_reference_parse(label, &reference, NULL) && g_str_equal(reference.name, wanted->name));
}

/* The elements that have the name; or all, if they are of one image. */
static json_t *choose_by_name(json_t *elements, const char *name, GError **error)
{
	g_auto(BoxReference) wanted = { 0 };
	g_autoptr(GString) names = g_string_new("");
	json_auto_t *chosen = json_array(), *labelled = json_object(), *images = json_object();
	json_t *element;
	size_t i;

	if (!box_reference_parse(name, &wanted, error))
		return NULL;
	json_array_foreach (elements, i, element) {
		g_auto(GStrv) labels = labels_of(element);

		if (!json_object_get(element, "platform") || *labels)
			json_object_set(images, box_json_string(element, "digest") ?: box_json_string(element, "Config") ?: "", json_true());
		for (char **label = labels; *label; label++) {
			if (is_called(*label, &wanted))
				json_array_append(chosen, element);
			if (names->len < MAX_NAMES_SHOWN)
				g_string_append_printf(names, " %.400s", *label);
		}
		if (*labels && json_object_get(element, "platform"))
			json_object_set(labelled, *labels, json_true());
	}
	if (json_array_size(chosen))
		return json_incref(chosen);
	if (json_array_size(elements) && (json_object_size(images) <= 1 || json_object_size(labelled) == 1))
		return json_incref(elements);
	box_fail(error, BOX_BAD_IMAGE, "import one under the name or tag that it has there, or save it alone",
		 "there are %zu images, and none is called %s:%s", json_object_size(images), name,
		 names->len ? names->str : " they have no names");
	return NULL;
}

static bool list_layers(struct layout_image *image, const json_t *config, const json_t *manifest, const json_t *paths,
			GError **error)
{
	const json_t *diff_ids = config ? manifest_diff_ids(config, manifest, error) : NULL;

	image->layers = json_array();
	for (size_t i = 0; i < json_array_size(diff_ids); i++) {
		const char *digest = box_json_string(json_array_get(json_object_get(manifest, "layers"), i), "digest");
		g_autofree char *path =
			digest ? blob_path(digest) : g_strdup(json_string_value(json_array_get(paths, i)));

		if (!path || (paths && json_array_size(paths) != json_array_size(diff_ids)))
			return box_fail(error, BOX_BAD_IMAGE, NULL,
					"manifest.json does not list the layers that the config has");
		json_array_append_new(image->layers, json_pack("{ss sO ss*}", "path", path, "diff_id",
							       json_array_get(diff_ids, i), "digest", digest));
	}
	return diff_ids != NULL;
}

static bool follow(int directory, const json_t *descriptor, const char *platform, int depth, struct layout_image *image,
		   GError **error)
{
	json_auto_t *document = descriptor ? read_blob(directory, descriptor, &image->manifest, error) : NULL;

	if (document && manifest_is_index(document) && depth < MAX_NESTING) {
		if (!image->digest)
			image->digest = g_strdup(box_json_string(descriptor, "digest"));
		return follow(directory, manifest_choose(document, platform, error), platform, depth + 1, image, error);
	}
	if (!document || !manifest_check(document, error))
		return false;
	json_auto_t *config = read_blob(directory, json_object_get(document, "config"), &image->config, error);

	return list_layers(image, config, document, NULL, error);
}

static bool read_oci(int directory, const char *name, const char *platform, struct layout_image *image, GError **error)
{
	g_autoptr(GString) bytes = NULL;
	json_auto_t *index = read_document(directory, "index.json", NULL, &bytes, error);
	json_t *chosen = index ? choose_by_name(json_object_get(index, "manifests"), name, error) : NULL;

	if (!chosen)
		return false;
	json_object_set_new(index, "manifests", chosen);
	return follow(directory,
		      json_array_size(chosen) == 1 ? json_array_get(chosen, 0)
						   : manifest_choose(index, platform, error),
		      platform, 0, image, error);
}

static bool read_docker(int directory, const char *name, struct layout_image *image, GError **error)
{
	g_autoptr(GString) bytes = NULL;
	json_auto_t *list = read_document(directory, "manifest.json", NULL, &bytes, error);
	json_auto_t *chosen = list ? choose_by_name(list, name, error) : NULL;

	if (!chosen)
		return false;
	const json_t *element = json_array_get(chosen, 0);
	const char *path = box_json_string(element, "Config") ?: "config";
	/* The config's name is its digest, unless someone has put the archive together by hand. */
	g_autofree char *base = g_path_get_basename(path);
	g_autofree char *digest =
		g_strdup_printf("sha256:%.64s", g_str_has_prefix(base, "sha256:") ? box_digest_hex(base) : base);
	json_auto_t *config =
		read_document(directory, path, box_is_digest(digest) ? digest : NULL, &image->config, error);

	return list_layers(image, config, NULL, json_object_get(element, "Layers"), error);
}

static bool check_platform(const GString *config_bytes, const char *platform, GError **error)
{
	json_auto_t *config = manifest_parse(config_bytes, NULL, NULL);
	g_auto(GStrv) parts = g_strsplit(platform, "/", 3);
	const char *architecture = box_json_string(config, "architecture") ?: "unknown";

	return (g_strcmp0(parts[0], "linux") == 0 && g_strcmp0(parts[1], architecture) == 0) ||
	       box_fail(error, BOX_BAD_IMAGE, NULL, "the image is not made for %s; it has linux/%.40s", platform,
			architecture);
}

bool layout_read(int directory, const char *name, const char *platform, struct layout_image *image, GError **error)
{
	bool is_oci = faccessat(directory, "index.json", F_OK, AT_EACCESS) == 0;

	if (!is_oci && faccessat(directory, "manifest.json", F_OK, AT_EACCESS) < 0)
		return box_fail(error, BOX_BAD_IMAGE,
				"give an OCI layout, or what docker save (not docker export) writes",
				"this is not an image: it has neither index.json nor manifest.json");
	return (is_oci ? read_oci(directory, name, platform, image, error)
		       : read_docker(directory, name, image, error)) &&
	       (!platform || check_platform(image->config, platform, error));
}

void layout_image_clear(struct layout_image *image)
{
	g_free(image->digest);
	if (image->manifest)
		g_string_free(image->manifest, TRUE);
	if (image->config)
		g_string_free(image->config, TRUE);
	json_decref(image->layers);
}
