/* TRE takes seconds for each megabyte, so a count of shared trigrams picks the region, and TRE the place in it. */
#include "box-fs/edit/nearest.h"

#include "common/base/text.h"

#include <tre/tre.h>

enum {
	TRIGRAM_BITS = 16,
	MAX_PROBE = 96, /* bytes of the wanted text in one pattern */
	MAX_PROBES = 6,
	MARGIN = 256,
	MAX_PASSAGE = 2000,
};

static guint trigram(const char *at)
{
	guint32 bytes = (guchar)at[0] | (guchar)at[1] << 8 | (guchar)at[2] << 16;

	return (guint)(((guint64)bytes * 2654435761U & G_MAXUINT32) >> (32 - TRIGRAM_BITS));
}

/* The start of the stretch, as long as `wanted`, that has the most trigrams in common with it. */
static size_t likeliest_region(struct span text, struct span wanted)
{
	g_autofree int *lacking = g_new0(int, 1 << TRIGRAM_BITS);
	size_t width = MAX(wanted.length, 3) - 2, shared = 0, most = 0, best = 0;

	for (size_t i = 0; i + 2 < wanted.length; i++)
		lacking[trigram(wanted.bytes + i)]++;
	for (size_t i = 0; i + 2 < text.length; i++) {
		if (i >= width)
			shared -= ++lacking[trigram(text.bytes + i - width)] > 0;
		shared += lacking[trigram(text.bytes + i)]-- > 0;
		if (shared > most) {
			most = shared;
			best = i + 1 - MIN(i + 1, width);
		}
	}
	return best;
}

/* Where the probe is, with at most two bytes in five different, within MARGIN of `around`; or NULL. */
static const char *find_probe(struct span text, size_t around, struct span probe)
{
	size_t start = MIN(around - MIN(around, MARGIN), text.length);
	size_t end = MIN(around + probe.length + MARGIN, text.length);
	regmatch_t place;
	regamatch_t match = { .nmatch = 1, .pmatch = &place };
	regaparams_t costs;
	regex_t pattern;

	if (tre_regncomp(&pattern, probe.bytes, probe.length, REG_LITERAL) != REG_OK)
		return NULL;
	tre_regaparams_default(&costs);
	costs.max_cost = (int)probe.length * 2 / 5;
	bool found = tre_reganexec(&pattern, text.bytes + start, end - start, &match, costs, 0) == REG_OK;

	tre_regfree(&pattern);
	if (!found)
		return NULL;
	/* A match that starts with a line end in place of another byte belongs to the next line. */
	const char *at = text.bytes + start + place.rm_so;

	return at + (place.rm_so < place.rm_eo && *at == '\n' && probe.bytes[0] != '\n');
}

static size_t count_line_ends(const char *bytes, size_t length)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += bytes[i] == '\n';
	return count;
}

/* `anchor` is where the byte of `wanted` at `offset` was found. */
static char *quote(struct span text, size_t anchor, struct span wanted, size_t offset, size_t *line)
{
	size_t above = count_line_ends(wanted.bytes, offset), start = anchor;
	size_t lines = count_line_ends(wanted.bytes, wanted.length - 1) + 1;

	while (start > 0 && anchor - start < offset + MARGIN && (text.bytes[start - 1] != '\n' || above-- > 0))
		start--;
	size_t end = start = box_utf8_ceil(text.bytes, start, text.length);

	while (end < text.length && end - start < MAX_PASSAGE && (text.bytes[end] != '\n' || --lines > 0))
		end++;
	bool cut = end < text.length && text.bytes[end] != '\n';

	end = cut ? box_utf8_floor(text.bytes, end) : end;
	*line = count_line_ends(text.bytes, start) + 1;
	g_autofree char *passage = g_utf8_make_valid(text.bytes + start, (gssize)(end - start));

	return g_strconcat(passage, cut ? NEAREST_CUT : "", NULL);
}

char *nearest_passage(struct span text, struct span wanted, size_t *line)
{
	size_t region = likeliest_region(text, wanted);

	for (size_t offset = 0; offset < MIN(wanted.length, MAX_PROBES * MAX_PROBE); offset += MAX_PROBE) {
		/* The last probe overlaps the one before, since a short one would match anywhere. */
		size_t length = MIN(wanted.length, MAX_PROBE), from = MIN(offset, wanted.length - length);
		const char *found = find_probe(text, region + from, (struct span){ wanted.bytes + from, length });

		if (found)
			return quote(text, found - text.bytes, wanted, from, line);
	}
	return NULL;
}
