/* Three rare bytes of each literal are compared at every position, and the whole literal only where all agree. */
#include "box-fs/search/scan.h"

#if defined(__x86_64__) && __has_include(<sys/platform/x86.h>)
#define WITH_AVX2
#include <immintrin.h>
#include <sys/platform/x86.h>
#endif

enum {
	WIDTH = sizeof(scan_vector),
	BLOCK = 4 * WIDTH,
};

G_STATIC_ASSERT(BLOCK + LITERAL_MAX_LENGTH <= SCAN_PADDING);

typedef guint64 vector_halves __attribute__((vector_size(WIDTH)));

static inline scan_vector load(const char *bytes)
{
	scan_vector vector;

	memcpy(&vector, bytes, WIDTH);
	return vector;
}

/* Higher is rarer, in source code and prose. */
static size_t rarity(char byte, bool any_case)
{
	static const char by_frequency[] = " et_ainrsolcdpu\tmf*,h()ETgAS/IR;.C0bNLOy-vPD1x=M:k>w2<\"FU#BGH";
	const char *found = strchr(by_frequency, any_case ? g_ascii_tolower(byte) : byte);

	/* Where there is such text at all, a few lead bytes make up much of it. */
	if ((guchar)byte >= 0xc0)
		return 0;
	return found ? (size_t)(found - by_frequency) : sizeof(by_frequency);
}

/* Neighbours tend to come together, so a probe is worth more further from the earlier ones. */
static size_t choose_offset(const struct literal *literal, bool any_case, const struct probe *earlier, size_t count)
{
	size_t best = 0, best_score = 0;

	for (size_t i = 0; i < literal->length; i++) {
		size_t score = 4 + 4 * rarity(literal->bytes[i], any_case);

		for (const struct probe *other = earlier; other < earlier + count; other++) {
			if (i == other->offset)
				score = 0;
			else if (i + 1 == other->offset || i == other->offset + 1)
				score /= 2;
		}
		if (score > best_score) {
			best = i;
			best_score = score;
		}
	}
	return best;
}

static struct probe make_probe(const struct literal *literal, bool any_case, size_t offset)
{
	guint8 byte = literal->bytes[offset], fold = any_case && g_ascii_isalpha(byte) ? 0x20 : 0;
	scan_vector zero = { 0 };

	return (struct probe){ .value = zero + (guint8)(byte | fold), .fold = zero + fold, .offset = offset };
}

void scanner_init(struct scanner *scanner, const struct literals *literals, bool any_case)
{
	scanner->literals = *literals;
	scanner->any_case = any_case;
	for (size_t i = 0; i < literals->count; i++) {
		const struct literal *literal = &literals->items[i];
		struct probe *probes = scanner->probes[i];

		for (size_t n = 0; n < PROBES; n++)
			probes[n] = make_probe(literal, any_case, choose_offset(literal, any_case, probes, n));
	}
#ifdef WITH_AVX2
	scanner->wide = CPU_FEATURE_ACTIVE(AVX2);
#else
	scanner->wide = false;
#endif
}

static inline vector_halves agrees(const struct probe *probe, const char *text)
{
	return (vector_halves)((load(text + probe->offset) | probe->fold) == probe->value);
}

static inline vector_halves candidates(const struct probe *probes, const char *text)
{
	return agrees(&probes[0], text) & agrees(&probes[1], text) & agrees(&probes[2], text);
}

static inline bool block_has_candidate(const struct probe (*probes)[PROBES], size_t count, const char *block)
{
	vector_halves any = { 0 };

	for (size_t i = 0; i < count; i++)
		any |= candidates(probes[i], block) | candidates(probes[i], block + WIDTH) |
		       candidates(probes[i], block + 2 * WIDTH) | candidates(probes[i], block + 3 * WIDTH);
	return any[0] | any[1];
}

/* Inlined, so that a constant count keeps the probes in registers. */
static inline const char *skip_narrow(const struct probe (*probes)[PROBES], size_t count, const char *text,
				      const char *end)
{
	while (text + BLOCK < end && !block_has_candidate(probes, count, text))
		text += BLOCK;
	return text;
}

#ifdef WITH_AVX2
#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i agrees_wide(const struct probe *probe, const char *text)
{
	__m256i bytes = _mm256_loadu_si256((const void *)(text + probe->offset));

	return _mm256_cmpeq_epi8(bytes | _mm256_broadcastsi128_si256((__m128i)probe->fold),
				 _mm256_broadcastsi128_si256((__m128i)probe->value));
}

AVX2 static inline __m256i candidates_wide(const struct probe *probes, const char *text)
{
	return agrees_wide(&probes[0], text) & agrees_wide(&probes[1], text) & agrees_wide(&probes[2], text);
}

AVX2 static inline const char *skip_wide_for(const struct probe (*probes)[PROBES], size_t count, const char *text,
					     const char *end)
{
	for (; text + BLOCK < end; text += BLOCK) {
		__m256i any = { 0 };

		for (size_t i = 0; i < count; i++)
			any |= candidates_wide(probes[i], text) | candidates_wide(probes[i], text + BLOCK / 2);
		if (_mm256_movemask_epi8(any))
			break;
	}
	return text;
}

AVX2 static const char *skip_wide(const struct scanner *scanner, const char *text, const char *end)
{
	size_t count = scanner->literals.count;

	return count == 1 ? skip_wide_for(scanner->probes, 1, text, end)
			  : skip_wide_for(scanner->probes, count, text, end);
}
#endif

/* Returns the first block that has a candidate, or else the last. */
static const char *skip_blocks(const struct scanner *scanner, const char *text, const char *end)
{
	size_t count = scanner->literals.count;

#ifdef WITH_AVX2
	if (scanner->wide)
		return skip_wide(scanner, text, end);
#endif
	return count == 1 ? skip_narrow(scanner->probes, 1, text, end) : skip_narrow(scanner->probes, count, text, end);
}

/* One bit for each of eight bytes that are all ones or all zeros. The product gathers them in its top byte. */
static inline guint64 gather_bits(guint64 bytes)
{
	return (GUINT64_FROM_LE(bytes) & 0x8040201008040201) * 0x0101010101010101 >> 56;
}

static bool is_at(const struct literal *literal, bool any_case, const char *text)
{
	if (any_case)
		return g_ascii_strncasecmp(text, literal->bytes, literal->length) == 0;
	return memcmp(text, literal->bytes, literal->length) == 0;
}

/* Returns the earlier of `first` and where literal number i starts in the block. */
static const char *confirm(const struct scanner *scanner, size_t i, const char *block, const char *first)
{
	guint64 bits = 0;

	for (size_t at = 0; at < BLOCK; at += WIDTH) {
		vector_halves found = candidates(scanner->probes[i], block + at);

		bits |= (gather_bits(found[0]) | gather_bits(found[1]) << 8) << at;
	}
	for (; bits; bits &= bits - 1) {
		const char *start = block + __builtin_ctzll(bits);

		if (start < first && is_at(&scanner->literals.items[i], scanner->any_case, start))
			return start;
	}
	return first;
}

const char *scanner_find(const struct scanner *scanner, const char *text, const char *end)
{
	size_t count = scanner->literals.count;
	const char *first = end;

	for (; text < end && first == end; text += BLOCK) {
		text = skip_blocks(scanner, text, end);
		for (size_t i = 0; i < count; i++)
			if (block_has_candidate(&scanner->probes[i], 1, text))
				first = confirm(scanner, i, text, first);
	}
	return first == end ? NULL : first;
}

size_t count_newlines(const char *text, const char *end)
{
	size_t count = 0;

	while (end - text >= WIDTH) {
		scan_vector sums = { 0 };

		/* A true comparison is -1, and a lane holds at most 255. */
		for (size_t n = MIN((size_t)(end - text) / WIDTH, 255); n > 0; n--, text += WIDTH)
			sums -= (scan_vector)(load(text) == '\n');
		for (size_t lane = 0; lane < WIDTH; lane++)
			count += sums[lane];
	}
	for (; text < end; text++)
		count += *text == '\n';
	return count;
}
