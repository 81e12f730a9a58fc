#include "common/images/reference.h"

#define LOWER_AND_DIGITS G_CSET_a_2_z G_CSET_DIGITS

enum {
	MAX_NAME = 255,
	MAX_TAG = 128,
};

bool box_is_digest(const char *text)
{
	return text && g_str_has_prefix(text, "sha256:") && strlen(box_digest_hex(text)) == 64 &&
	       strspn(box_digest_hex(text), G_CSET_DIGITS "abcdef") == 64;
}

static bool is_tag(const char *tag)
{
	return (g_ascii_isalnum(*tag) || *tag == '_') && strlen(tag) <= MAX_TAG &&
	       !tag[strspn(tag, LOWER_AND_DIGITS G_CSET_A_2_Z "_.-")];
}

/* Words, parted by a slash, a dot, one or two underscores, or hyphens. */
static bool is_repository(const char *at)
{
	for (size_t word; (word = strspn(at, LOWER_AND_DIGITS));) {
		at += word;
		if (!*at)
			return true;
		at += g_str_has_prefix(at, "__") ? 2 : strchr("/._", *at) ? 1 : strspn(at, "-");
	}
	return false;
}

static bool is_registry(const char *host)
{
	const char *end = host + strspn(host, LOWER_AND_DIGITS ".-");

	if (*host == '[') {
		end = host + 1 + strspn(host + 1, G_CSET_DIGITS "abcdef:");
		if (end == host + 1 || *end++ != ']')
			return false;
	} else if (!g_ascii_isalnum(*host) || !g_ascii_isalnum(end[-1])) {
		return false;
	}
	return !*end || (*end == ':' && g_ascii_string_to_unsigned(end + 1, 10, 1, G_MAXUINT16, NULL, NULL));
}

/* Ends the text at `mark`, and returns a copy of what followed. */
static char *cut_off(char *mark)
{
	if (!mark)
		return NULL;
	*mark = '\0';
	return g_strdup(mark + 1);
}

static void split(char *text, struct box_reference *reference)
{
	reference->digest = cut_off(strchr(text, '@'));
	reference->tag = cut_off(strchr(strrchr(text, '/') ?: text, ':'));

	size_t first = strcspn(text, "/");
	bool has_registry = text[first] && (strcspn(text, ".:") < first || g_str_has_prefix(text, "localhost/"));
	const char *path = has_registry ? text + first + 1 : text;

	reference->registry = has_registry ? g_ascii_strdown(text, (gssize)first) : NULL;
	if (!has_registry || g_str_equal(reference->registry, "index." BOX_DOCKER_HUB)) {
		g_free(reference->registry);
		reference->registry = g_strdup(BOX_DOCKER_HUB);
	}
	bool official = g_str_equal(reference->registry, BOX_DOCKER_HUB) && !strchr(path, '/');

	reference->repository = g_strconcat(official ? "library/" : "", path, NULL);
}

static const char *find_fault(const struct box_reference *reference)
{
	if (reference->digest && !box_is_digest(reference->digest))
		return "a digest is sha256: and 64 hexadecimal digits";
	if (!is_registry(reference->registry))
		return "a registry is HOST or HOST:PORT";
	if (!is_repository(reference->repository))
		return "a repository is lower-case letters and digits, parted by / . _ or -";
	if (reference->tag && !is_tag(reference->tag))
		return "a tag is up to 128 letters, digits and _ . -";
	if (strlen(reference->registry) + strlen(reference->repository) >= MAX_NAME)
		return "it is longer than 255 characters";
	return NULL;
}

bool box_reference_parse(const char *text, struct box_reference *reference, GError **error)
{
	g_autofree char *copy = g_strdup(text);

	split(copy, reference);
	const char *fault = find_fault(reference);

	if (fault)
		return box_fail(error, BOX_BAD_IMAGE, "write [REGISTRY/]REPOSITORY[:TAG][@DIGEST], as in python:3.12",
				"\"%.400s\" is not an image's name: %s", text, fault);
	if (reference->digest)
		g_clear_pointer(&reference->tag, g_free);
	else if (!reference->tag)
		reference->tag = g_strdup("latest");
	reference->name = g_strconcat(reference->registry, "/", reference->repository, reference->digest ? "@" : ":",
				      reference->digest ?: reference->tag, NULL);
	return true;
}

void box_reference_clear(struct box_reference *reference)
{
	g_free(reference->registry);
	g_free(reference->repository);
	g_free(reference->tag);
	g_free(reference->digest);
	g_free(reference->name);
	*reference = (struct box_reference){ 0 };
}
