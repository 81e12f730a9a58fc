#include "box-exec/network/secrets/swap.h"

#define BASIC "Basic "

static bool is_in_tokens(char c)
{
	return g_ascii_isalnum(c) || (c && strchr("-._~+/=%\\", c));
}

/* Unlike GLib's, it goes on past a zero byte. */
static char *fold_case(char *bytes, size_t length)
{
	for (char *at = bytes; at < bytes + length; at++)
		*at = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
	return bytes;
}

/* Takes both strings. Letter case is ignored, since servers change it in what they take for a name, as CORS does. */
static void add_form(struct scrubber *scrubber, char *form, char *replacement)
{
	fold_case(form, strlen(form));
	if (g_ptr_array_find_with_equal_func(scrubber->forms, form, g_str_equal, NULL)) {
		g_free(form);
		g_free(replacement);
		return;
	}
	g_ptr_array_add(scrubber->forms, form);
	g_ptr_array_add(scrubber->replacements, replacement);
	scrubber->longest = MAX(scrubber->longest, strlen(form));
	scrubber->changes_length |= strlen(form) != strlen(replacement);
	for (; *form; form++)
		scrubber->has_odd_form |= !is_in_tokens(*form);
}

/* The characters that depend on the text alone, when `offset` other bytes come before it in what is encoded. */
static char *base64_within(const char *text, size_t offset)
{
	g_autofree char *padded = g_strdup_printf("%*s%s", (int)offset, "", text);
	g_autofree char *encoded = g_base64_encode((const guchar *)padded, strlen(padded));
	size_t first = (offset * 8 + 5) / 6, end = strlen(padded) * 8 / 6;

	return g_strndup(encoded + first, end - first);
}

/* Writers of JSON differ in what they put after a backslash, and in what they give by its number. */
static const struct json_style {
	const char *after_backslash, *by_number;
} json_styles[] = {
	{ "", "" },           /* no JSON */
	{ "\"\\", "" },       /* most */
	{ "\"\\/", "" },      /* PHP */
	{ "\"\\", "<>&" },    /* Go */
	{ "\"\\", "<>&'=" },  /* Gson */
	{ "\\", "<>&'\"+`" }, /* .NET */
};

static char *in_json(const char *text, const struct json_style *style)
{
	GString *escaped = g_string_new(NULL);

	for (; *text; text++) {
		if (strchr(style->after_backslash, *text))
			g_string_append_c(escaped, '\\');
		if (strchr(style->by_number, *text))
			g_string_append_printf(escaped, "\\u%04x", *text);
		else
			g_string_append_c(escaped, *text);
	}
	return g_string_free(escaped, FALSE);
}

static void add_secret(struct scrubber *scrubber, const char *value, const char *stand_in)
{
	for (const struct json_style *style = json_styles; style < json_styles + G_N_ELEMENTS(json_styles); style++)
		add_form(scrubber, in_json(value, style), in_json(stand_in, style));
	/* For a URL's query, and for its path. */
	for (const char *const *kept = (const char *const[]){ "", "/", NULL }; *kept; kept++)
		add_form(scrubber, g_uri_escape_string(value, *kept, FALSE),
			 g_uri_escape_string(stand_in, *kept, FALSE));
	for (size_t offset = 0; offset < 3; offset++)
		add_form(scrubber, base64_within(value, offset), base64_within(stand_in, offset));
}

void scrubber_init(struct scrubber *scrubber, const GArray *secrets)
{
	*scrubber = (struct scrubber){
		.forms = g_ptr_array_new_with_free_func(g_free),
		.replacements = g_ptr_array_new_with_free_func(g_free),
		.held = g_string_new(NULL),
	};
	for (guint i = 0; i < secrets->len; i++)
		add_secret(scrubber, g_array_index(secrets, struct secret, i).value,
			   g_array_index(secrets, struct secret, i).stand_in);
}

void scrubber_clear(struct scrubber *scrubber)
{
	g_ptr_array_unref(scrubber->forms);
	g_ptr_array_unref(scrubber->replacements);
	g_string_free(scrubber->held, TRUE);
}

static size_t find(const char *bytes, size_t length, size_t from, const char *form)
{
	const char *found = memmem(bytes + from, length - from, form, strlen(form));

	return found ? (size_t)(found - bytes) : length;
}

/* Replaces the forms that begin before `sure`, the first and then the longest. Returns how many bytes it took. */
static size_t replace(const struct scrubber *scrubber, const char *bytes, size_t length, size_t sure, GString *out)
{
	char **forms = (char **)scrubber->forms->pdata;
	g_autofree size_t *next = g_new(size_t, scrubber->forms->len);
	g_autofree char *folded = length ? fold_case(g_memdup2(bytes, length), length) : NULL;
	size_t done = 0;

	while (done < MIN(sure, length)) {
		size_t start = sure, size = 0;
		const char *replacement = "";

		for (guint i = 0; i < scrubber->forms->len; i++) {
			if (done == 0 || next[i] < done)
				next[i] = find(folded, length, done, forms[i]);
			if (next[i] < start || (size && next[i] == start && strlen(forms[i]) > size)) {
				start = next[i];
				size = strlen(forms[i]);
				replacement = scrubber->replacements->pdata[i];
			}
		}
		g_string_append_len(out, bytes + done, (gssize)(start - done));
		g_string_append(out, replacement);
		done = start + size;
	}
	return done;
}

/*
 * What is held back depends on the kind of each character, and not on whether it matches. Otherwise a command that can
 * have a guess echoed would see how much of it is right. A line's end is never held, so an event passes at once.
 */
static size_t count_sure(const struct scrubber *scrubber)
{
	const GString *held = scrubber->held;
	size_t sure = held->len;

	while (sure > 0 && held->len - sure + 1 < scrubber->longest &&
	       (scrubber->has_odd_form ? !g_ascii_iscntrl(held->str[sure - 1]) : is_in_tokens(held->str[sure - 1])))
		sure--;
	return sure;
}

void scrub(struct scrubber *scrubber, const char *bytes, size_t length, bool is_last, GString *out)
{
	GString *held = g_string_append_len(scrubber->held, bytes, (gssize)length);
	size_t done = replace(scrubber, held->str, held->len, is_last ? held->len : count_sure(scrubber), out);

	g_string_erase(held, 0, (gssize)done);
}

void scrub_whole(const struct scrubber *scrubber, const char *bytes, size_t length, GString *out)
{
	replace(scrubber, bytes, length, length, out);
}

bool reveal(const GArray *secrets, GString *text)
{
	guint count = 0;

	for (guint i = 0; i < secrets->len; i++)
		count += g_string_replace(text, g_array_index(secrets, struct secret, i).stand_in,
					  g_array_index(secrets, struct secret, i).value, 0);
	return count > 0;
}

void reveal_basic(const GArray *secrets, GString *authorization, struct scrubber *scrubber)
{
	if (g_ascii_strncasecmp(authorization->str, BASIC, strlen(BASIC)) != 0)
		return;
	const char *given = authorization->str + strlen(BASIC);
	gsize length;
	g_autofree guchar *decoded = g_base64_decode(given, &length);
	g_autoptr(GString) credentials = g_string_new_len((const char *)decoded, (gssize)length);

	if (!reveal(secrets, credentials))
		return;
	g_autofree char *encoded = g_base64_encode((const guchar *)credentials->str, credentials->len);

	add_form(scrubber, g_strdup(encoded), g_strdup(given));
	g_string_truncate(authorization, strlen(BASIC));
	g_string_append(authorization, encoded);
}
