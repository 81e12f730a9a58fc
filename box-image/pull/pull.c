#include "box-image/pull/pull.h"

#include "box-image/store/manifest.h"
#include "box-image/store/record.h"
#include "common/base/json.h"
#include "common/settings/config.h"

enum {
	MAX_NESTED_INDEXES = 4
};

typedef struct {
	GString *bytes;
	json_t *json;
} Document;

static void document_clear(Document *document)
{
	if (document->bytes)
		g_string_free(g_steal_pointer(&document->bytes), TRUE);
	g_clear_pointer(&document->json, json_decref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Document, document_clear)

/* `reference` is a tag, or a digest to verify. */
static bool get_document(struct registry *registry, const char *kind, const char *reference, Document *document,
			 GError **error)
{
	document_clear(document);
	document->bytes = registry_document(registry, kind, reference, error);
	if (document->bytes)
		document->json = manifest_parse(document->bytes, box_is_digest(reference) ? reference : NULL, error);
	return document->json != NULL;
}

/* Sets *index_digest if the name stands for an index. */
static bool get_manifest(struct registry *registry, const struct pull *pull, Document *manifest, char **index_digest,
			 GError **error)
{
	if (!get_document(registry, "manifests", pull->reference->digest ?: pull->reference->tag, manifest, error))
		return false;
	if (manifest_is_index(manifest->json))
		*index_digest = manifest_digest_of(manifest->bytes);
	for (int depth = 0; depth < MAX_NESTED_INDEXES && manifest_is_index(manifest->json); depth++) {
		const json_t *chosen = manifest_choose(manifest->json, pull->platform, error);
		g_autofree char *digest = g_strdup(box_json_string(chosen, "digest"));

		if (!chosen || !get_document(registry, "manifests", digest, manifest, error))
			return false;
	}
	return manifest_check(manifest->json, error);
}

/* A config names its platform as an index's entry does, so a lone image is judged as an index of one. */
static bool check_platform(json_t *config, const char *digest, const char *platform, GError **error)
{
	json_auto_t *index = json_pack("{s[{ss sO}]}", "manifests", "digest", digest, "platform", config);

	return manifest_choose(index, platform, error) != NULL;
}

static json_t *pull_from(const char *host, const char *repository, const struct pull *pull, GError **error)
{
	g_autoptr(Registry) registry = registry_open(host, repository, error);
	g_auto(Document) manifest = { 0 }, config = { 0 };
	g_autofree char *index_digest = NULL;

	if (!registry || !get_manifest(registry, pull, &manifest, &index_digest, error))
		return NULL;
	const char *id = box_json_string(json_object_get(manifest.json, "config"), "digest");

	if (!get_document(registry, "blobs", id, &config, error) ||
	    (!index_digest && !check_platform(config.json, id, pull->platform, error)))
		return NULL;
	const json_t *diff_ids = manifest_diff_ids(config.json, manifest.json, error);
	/* Only now, since root gives up its rights here, and may have needed them to read its login. */
	g_autoptr(Store) store = diff_ids ? store_open(error) : NULL;

	if (!store || !layers_obtain(registry, store, json_object_get(manifest.json, "layers"), diff_ids,
				     pull->progress, pull->user, error))
		return NULL;
	return record_image(store,
			    &(struct image_source){ pull->reference->name, index_digest, manifest.bytes, config.bytes },
			    error);
}

/* Reads [REGISTRY=][SCHEME://]HOST[:PORT][/PREFIX]. *place stays empty if that mirrors another registry. */
static bool read_mirror(const char *rule, const struct box_reference *image, struct box_reference *place,
			GError **error)
{
	const char *equals = strchr(rule, '='), *mirror = equals ? equals + 1 : rule;
	g_autofree char *registry = equals ? g_ascii_strdown(rule, equals - rule) : g_strdup(BOX_DOCKER_HUB);

	if (!g_str_equal(registry, image->registry))
		return true;
	if (g_str_has_prefix(mirror, "https://") || g_str_has_prefix(mirror, "http://"))
		mirror = strchr(mirror, '/') + strlen("//");
	g_autofree char *name = g_build_path("/", mirror, image->repository, NULL);

	/* A first part that looks like no host would be taken for a namespace of Docker Hub. */
	if (box_reference_parse(name, place, NULL) &&
	    g_ascii_strncasecmp(name, place->registry, strcspn(name, "/")) == 0)
		return true;
	return box_fail(error, BOX_BAD_CONFIG,
			"write each as [REGISTRY=]HOST[:PORT][/PREFIX], with a dot or a port in the host",
			"box.images.mirrors has a mirror of %s that is not an address", registry);
}

static bool may_differ_elsewhere(const GError *error)
{
	return box_error_is(error, BOX_DOWNLOAD_FAILED) || box_error_is(error, BOX_NOT_FOUND) ||
	       box_error_is(error, BOX_PERMISSION_DENIED) || box_error_is(error, BOX_RATE_LIMITED) ||
	       box_error_is(error, BOX_CHECKSUM_MISMATCH) || box_error_is(error, BOX_BAD_IMAGE);
}

json_t *pull_image(const struct pull *pull, GError **error)
{
	for (char *const *rule = box_config_list("images.mirrors"); *rule; rule++) {
		g_auto(BoxReference) place = { 0 };

		if (!read_mirror(*rule, pull->reference, &place, error))
			return NULL;
		if (!place.registry)
			continue;
		json_t *image = pull_from(place.registry, place.repository, pull, error);

		if (image || !may_differ_elsewhere(*error))
			return image;
		pull->mirror_failed(pull->user, place.registry, *error);
		g_clear_error(error);
	}
	return pull_from(pull->reference->registry, pull->reference->repository, pull, error);
}
