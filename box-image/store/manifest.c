#include "box-image/store/manifest.h"

#include "common/base/json-skim.h"
#include "common/base/json.h"
#include "common/images/reference.h"

#include <sys/utsname.h>

enum {
	MAX_VALUES = 100000,
	MAX_PLATFORMS_SHOWN = 400, /* bytes */
};

char *manifest_digest_of(const GString *bytes)
{
	g_autofree char *hex = g_compute_checksum_for_string(G_CHECKSUM_SHA256, bytes->str, (gssize)bytes->len);

	return g_strconcat("sha256:", hex, NULL);
}

static json_t *refuse(GError **error, const char *why)
{
	box_fail(error, BOX_BAD_IMAGE, NULL, "the image cannot be used: %s", why);
	return NULL;
}

json_t *manifest_parse(const GString *bytes, const char *digest, GError **error)
{
	g_autofree char *actual = digest ? manifest_digest_of(bytes) : NULL;

	if (digest && !g_str_equal(digest, actual)) {
		box_fail(error, BOX_CHECKSUM_MISMATCH, "get the image again",
			 "the image's document %s has the digest %s", digest, actual);
		return NULL;
	}
	if (bytes->len > MANIFEST_MAX_BYTES || box_json_count_values(bytes->str, bytes->len) > MAX_VALUES)
		return refuse(error, "a manifest or config has over 4 MiB or 100,000 values");
	json_error_t failure;
	json_t *document = json_loadb(bytes->str, bytes->len, JSON_REJECT_DUPLICATES, &failure);

	if (!document)
		box_fail(error, BOX_BAD_IMAGE, NULL, "the image's manifest or config is not JSON: %s", failure.text);
	return document;
}

bool manifest_is_index(const json_t *document)
{
	return json_is_array(json_object_get(document, "manifests"));
}

const char *manifest_own_platform(void)
{
	static const char *const names[][2] = {
		{ "x86_64", "linux/amd64" },    { "aarch64", "linux/arm64" },       { "riscv64", "linux/riscv64" },
		{ "ppc64le", "linux/ppc64le" }, { "s390x", "linux/s390x" },         { "armv7l", "linux/arm/v7" },
		{ "i686", "linux/386" },        { "loongarch64", "linux/loong64" },
	};
	struct utsname system = { 0 };

	uname(&system);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (g_str_equal(system.machine, names[i][0]))
			return names[i][1];
	return "linux/unknown";
}

/* Without the variant that every such processor has. */
static char *plain_platform(char *name)
{
	if (g_str_has_suffix(name, "/arm64/v8") || g_str_has_suffix(name, "/amd64/v1"))
		*strrchr(name, '/') = '\0';
	return name;
}

static char *platform_name(const json_t *platform)
{
	const char *variant = box_json_string(platform, "variant");

	return plain_platform(g_strjoin("/", box_json_string(platform, "os") ?: "unknown",
					box_json_string(platform, "architecture") ?: "unknown",
					variant && *variant ? variant : NULL, NULL));
}

/* An exact match beats another variant, which beats a descriptor that names no platform. */
static int rate_platform(const json_t *platform, const char *name, const char *wanted)
{
	if (!platform)
		return 1;
	if (!g_str_has_prefix(name, wanted))
		return 0;
	return name[strlen(wanted)] == '\0' ? 3 : name[strlen(wanted)] == '/' ? 2 : 0;
}

json_t *manifest_choose(const json_t *index, const char *platform, GError **error)
{
	g_autofree char *wanted = plain_platform(g_strdup(platform ?: manifest_own_platform()));
	g_autoptr(GString) others = g_string_new("");
	json_t *descriptor, *best = NULL;
	int best_rating = 0;
	size_t i;

	json_array_foreach (json_object_get(index, "manifests"), i, descriptor) {
		const json_t *stated = json_object_get(descriptor, "platform");
		g_autofree char *name = platform_name(stated);
		int rating = rate_platform(stated, name, wanted);

		if (rating > best_rating) {
			best = descriptor;
			best_rating = rating;
		}
		if (!g_str_has_prefix(name, "unknown/") && others->len < MAX_PLATFORMS_SHOWN)
			g_string_append_printf(others, "%s%.40s", others->len ? ", " : "", name);
	}
	if (!best) {
		box_fail(error, BOX_BAD_IMAGE, NULL, "the image is not made for %s; it has %s", wanted,
			 others->len ? others->str : "no platform");
		return NULL;
	}
	return box_is_digest(box_json_string(best, "digest")) ? best : refuse(error, "its index has no SHA-256 digest");
}

static bool is_descriptor(const json_t *descriptor)
{
	const json_t *size = json_object_get(descriptor, "size");

	return box_is_digest(box_json_string(descriptor, "digest")) && json_is_integer(size) &&
	       json_integer_value(size) >= 0;
}

static const char *find_fault(const json_t *manifest)
{
	const json_t *config = json_object_get(manifest, "config"), *layers = json_object_get(manifest, "layers");
	const char *type = box_json_string(config, "mediaType");

	if (box_json_int(manifest, "schemaVersion") != 2)
		return "its manifest is not of schema version 2";
	if (!is_descriptor(config) || !(json_is_array(layers) || json_is_null(layers)))
		return "its manifest lacks the layers, or a config with a size and a SHA-256 digest";
	if (type && !g_str_equal(type, "application/vnd.oci.image.config.v1+json") &&
	    !g_str_equal(type, "application/vnd.docker.container.image.v1+json"))
		return "it is some other artifact than a container image";
	for (size_t i = 0; i < json_array_size(layers); i++) {
		if (!is_descriptor(json_array_get(layers, i)))
			return "a layer lacks a size or a SHA-256 digest";
		if (g_str_has_suffix(box_json_string(json_array_get(layers, i), "mediaType") ?: "", "+encrypted"))
			return "a layer is encrypted";
	}
	return NULL;
}

bool manifest_check(const json_t *manifest, GError **error)
{
	const char *fault = find_fault(manifest);

	return !fault || refuse(error, fault);
}

json_t *manifest_diff_ids(const json_t *config, const json_t *manifest, GError **error)
{
	json_t *ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
	const char *system = box_json_string(config, "os");

	if (system && *system && !g_str_equal(system, "linux"))
		return refuse(error, "it is not made for Linux");
	if (json_array_size(ids) == 0)
		return refuse(error, "its config lists no layers");
	if (json_array_size(ids) > MANIFEST_MAX_LAYERS)
		return refuse(error, "it has over 250 layers");
	if (manifest && json_array_size(ids) != json_array_size(json_object_get(manifest, "layers")))
		return refuse(error, "its manifest and its config differ in the number of layers");
	for (size_t i = 0; i < json_array_size(ids); i++)
		if (!box_is_digest(json_string_value(json_array_get(ids, i))))
			return refuse(error, "a layer's diff id is not a SHA-256 digest");
	return ids;
}
