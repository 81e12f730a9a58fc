/* Puts secrets' values in place of their stand-ins, and the stand-ins back. */
#pragma once

#include "common/base/error.h"

struct secret {
	char *value, *stand_in; /* neither is empty or has a control character */
};

/* Turns the values in a stream into their stand-ins, however the stream is split. */
typedef struct scrubber {
	GPtrArray *forms, *replacements; /* the ways in which a value may be spelt, and the stand-in spelt alike */
	size_t longest;
	bool has_odd_form; /* one with a character that tokens do not have */
	bool changes_length;
	GString *held;
} Scrubber;

/* `secrets` holds struct secret. */
void scrubber_init(struct scrubber *scrubber, const GArray *secrets);
void scrubber_clear(struct scrubber *scrubber);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scrubber, scrubber_clear)

/* Appends to `out` all that is sure by now. The rest follows with the next bytes, or with the last. */
void scrub(struct scrubber *scrubber, const char *bytes, size_t length, bool is_last, GString *out);

/* The same for a text that is whole, and no part of the stream. */
void scrub_whole(const struct scrubber *scrubber, const char *bytes, size_t length, GString *out);

/* Puts the values into a header's text, and returns whether there was a stand-in. */
bool reveal(const GArray *secrets, GString *text);

/* The same within Basic authentication, whose new spelling the scrubber learns. */
void reveal_basic(const GArray *secrets, GString *authorization, struct scrubber *scrubber);
