/* What the libFuzzer targets share. Each checks its parser's promises with g_assert, and the sanitizers do the rest. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* An input handed out whole, or in pieces that depend on its length. Set the first three fields. */
typedef struct pieces {
	const uint8_t *data;
	size_t left;
	bool split;
	char *bytes; /* a copy, so that AddressSanitizer sees a read beyond the piece */
	size_t length;
} Pieces;

bool next_piece(struct pieces *pieces);
void pieces_clear(struct pieces *pieces);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pieces, pieces_clear)

/* Adds an event to the account of what a parser did. */
void note(GString *account, const char *event, const void *bytes, size_t length);

/* Asserts that `parse` gives the same account however the input is split. */
void check_any_split(void (*parse)(struct pieces *input, GString *account), const uint8_t *data, size_t size);

/* The input as far as its first NUL, cut at newlines into at most `most` strings, of which there is at least one. */
char **input_lines(const uint8_t *data, size_t size, int most);
