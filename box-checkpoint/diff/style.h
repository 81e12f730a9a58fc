/* Other people's names and text, on stdout. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define BOLD "1"
#define RED "31"
#define GREEN "32"
#define CYAN "36"

bool on_terminal(void);

/* The colour may be NULL. It shows only on a terminal, and not under NO_COLOR. */
void print_coloured(const char *colour, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The two joined, and quoted as git does if they hold what a terminal or a patch would misread. */
char *quote_path(const char *prefix, const char *path);

/* Whether a text has a control character, other than those that lay out lines. */
bool has_controls(const GString *text);
