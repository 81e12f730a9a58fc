/*
 * A program's output as a terminal would leave it: without escape codes, and with only the last of the frames that
 * overwrite each other. Other bytes pass unchanged, valid UTF-8 or not. Time is linear and memory is constant.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	BOX_SCREEN_ROWS = 128,     /* how far back a program can redraw */
	BOX_SCREEN_COLUMNS = 4096, /* a longer line is kept whole, and cannot be redrawn */
};

typedef struct box_screen BoxScreen;

struct box_screen *box_screen_new(void);
void box_screen_free(struct box_screen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BoxScreen, box_screen_free)

/* Takes bytes, split anywhere, and appends to `text` the lines that can no longer be redrawn. */
void box_screen_feed(struct box_screen *screen, const char *bytes, size_t length, GString *text);

/*
 * Appends all that is shown now, such as a prompt, for a stream that goes on. Half a character or escape code waits
 * for its rest. What redraws the flushed text later comes on a new line.
 */
void box_screen_flush(struct box_screen *screen, GString *text);

/* The same at the end of the stream, with half a character too. */
void box_screen_finish(struct box_screen *screen, GString *text);
