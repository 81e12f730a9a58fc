/*
 * This is less than a terminal emulator, on purpose. The size of the screen that a program assumes is unknown, and a
 * reader wants the whole transcript: so lines do not wrap, clearing the screen loses nothing, and a frame drawn from
 * the margin replaces a longer one without leaving its end behind. The codes are those of ECMA-48.
 */
#include "common/base/screen.h"

enum {
	ESC = 0x1b,
	MAX_INDENT = 256,  /* of blanks that a cursor's move can add to a line */
	MAX_STRING = 4096, /* of a title or link, so that a stray opening cannot swallow the output */
};

enum state {
	IN_TEXT,
	IN_ESCAPE,
	IN_INTERMEDIATES,   /* as in ESC ( B */
	IN_CONTROL,         /* after ESC [ */
	IN_PRIVATE_CONTROL, /* such as ESC [ ? 25 l, none of which draws */
	IN_STRING,          /* after ESC ] and the like */
};

struct row {
	guint32 *cells; /* each holds a character's bytes, the first lowest */
	unsigned length, room;
};

struct cursor {
	guint64 row; /* counted from the start of the stream */
	unsigned column;
	bool returned; /* to the margin, so that what comes next is a new frame */
};

struct box_screen {
	struct row rows[BOX_SCREEN_ROWS]; /* a ring */
	guint64 top, bottom;
	struct cursor cursor, saved;
	bool continued; /* the start of the top row has been handed out */
	enum state state;
	unsigned number; /* a control's first parameter, or a string's length */
	bool number_ended;
	guint32 character; /* whose other bytes are yet to come */
	unsigned held, missing;
	GString *text;
};

struct box_screen *box_screen_new(void)
{
	return g_new0(struct box_screen, 1);
}

void box_screen_free(struct box_screen *screen)
{
	for (size_t i = 0; screen && i < BOX_SCREEN_ROWS; i++)
		g_free(screen->rows[i].cells);
	g_free(screen);
}

static struct row *row_at(struct box_screen *screen, guint64 number)
{
	return &screen->rows[number % BOX_SCREEN_ROWS];
}

static void hand_out(struct row *row, GString *text)
{
	size_t start = text->len;
	char *end = g_string_set_size(text, start + row->length * sizeof(*row->cells))->str + start;

	for (unsigned i = 0; i < row->length; i++) {
		*end++ = (char)row->cells[i];
		for (guint32 rest = row->cells[i] >> 8; rest; rest >>= 8)
			*end++ = (char)rest;
	}
	g_string_truncate(text, end - text->str);
	row->length = 0;
}

static void scroll(struct box_screen *screen)
{
	hand_out(row_at(screen, screen->top++), screen->text);
	g_string_append_c(screen->text, '\n');
	screen->continued = false;
}

static void new_line(struct box_screen *screen)
{
	screen->cursor = (struct cursor){ .row = screen->cursor.row + 1, .returned = true };
	screen->bottom = MAX(screen->bottom, screen->cursor.row);
	if (screen->bottom - screen->top == BOX_SCREEN_ROWS)
		scroll(screen);
}

void box_screen_flush(struct box_screen *screen, GString *text)
{
	screen->text = text;
	while (screen->bottom > screen->cursor.row && !row_at(screen, screen->bottom)->length)
		screen->bottom--;
	while (screen->top < screen->bottom)
		scroll(screen);
	struct row *last = row_at(screen, screen->top);

	screen->continued |= last->length > 0;
	hand_out(last, text);
	screen->cursor.returned |= screen->cursor.row != screen->top;
	screen->cursor.row = screen->top;
	screen->cursor.column = 0;
}

/* The row that is about to change. One that is partly handed out cannot be drawn again, so it is left as it is. */
static struct row *row_to_draw(struct box_screen *screen)
{
	if (screen->continued && screen->cursor.returned && screen->cursor.row == screen->top)
		new_line(screen);
	return row_at(screen, screen->cursor.row);
}

static void put(struct box_screen *screen, guint32 character)
{
	struct cursor *cursor = &screen->cursor;

	if (cursor->column == BOX_SCREEN_COLUMNS)
		box_screen_flush(screen, screen->text);
	struct row *row = row_to_draw(screen);

	if (cursor->returned)
		row->length = 0;
	cursor->returned = false;
	if (cursor->column > row->length)
		cursor->column = MIN(cursor->column, MAX(row->length, MAX_INDENT));
	if (cursor->column >= row->room) {
		row->room = MIN(2 * cursor->column + 128, BOX_SCREEN_COLUMNS);
		row->cells = g_renew(guint32, row->cells, row->room);
	}
	while (row->length <= cursor->column)
		row->cells[row->length++] = ' ';
	row->cells[cursor->column++] = character;
}

static void end_character(struct box_screen *screen)
{
	if (screen->held)
		put(screen, screen->character);
	screen->held = screen->missing = 0;
}

static void move_to_row(struct box_screen *screen, gint64 row)
{
	screen->cursor.row = CLAMP(row, (gint64)screen->top, (gint64)screen->bottom);
}

static void move_to_column(struct box_screen *screen, gint64 column)
{
	screen->cursor.column = CLAMP(column, 0, BOX_SCREEN_COLUMNS - 1);
	screen->cursor.returned = false;
}

static void move_to_margin(struct box_screen *screen)
{
	screen->cursor.column = 0;
	screen->cursor.returned = true;
}

static void restore_cursor(struct box_screen *screen)
{
	if (screen->saved.row >= screen->top && screen->saved.row <= screen->bottom)
		screen->cursor = screen->saved;
}

static void erase_rest_of_line(struct box_screen *screen)
{
	struct row *row = row_to_draw(screen);

	row->length = MIN(row->length, screen->cursor.column);
}

static void erase_below(struct box_screen *screen)
{
	erase_rest_of_line(screen);
	for (guint64 row = screen->cursor.row + 1; row <= screen->bottom; row++)
		row_at(screen, row)->length = 0;
}

/* Where a place on the screen lies is unknown, so what is drawn there gets a line of its own. */
static void move_to_free_line(struct box_screen *screen)
{
	screen->cursor.row = screen->bottom;
	move_to_margin(screen);
	if (row_at(screen, screen->bottom)->length)
		new_line(screen);
}

static void obey_control(struct box_screen *screen, guchar final)
{
	gint64 count = MAX(screen->number, 1), row = (gint64)screen->cursor.row, column = screen->cursor.column;

	if (final == 'A' || final == 'F')
		move_to_row(screen, row - count);
	else if (final == 'B' || final == 'E')
		move_to_row(screen, row + count);
	if (final == 'E' || final == 'F' || (final == 'G' && count == 1) || (final == 'K' && screen->number))
		move_to_margin(screen);
	else if (final == 'G')
		move_to_column(screen, count - 1);
	else if (final == 'C' || final == 'D')
		move_to_column(screen, final == 'C' ? column + count : column - count);
	else if (final == 'H' || final == 'f' || final == 'd')
		move_to_free_line(screen);
	else if (final == 's')
		screen->saved = screen->cursor;
	else if (final == 'u')
		restore_cursor(screen);
	if (final == 'K')
		erase_rest_of_line(screen);
	else if (final == 'J' && !screen->number)
		erase_below(screen);
}

static void take_control(struct box_screen *screen, guchar byte)
{
	if (byte >= '@') {
		screen->state = IN_TEXT;
		obey_control(screen, byte);
	} else if (byte >= '<' || byte < '0') {
		screen->state = IN_PRIVATE_CONTROL;
	} else if (!g_ascii_isdigit(byte)) {
		screen->number_ended = true;
	} else if (!screen->number_ended) {
		screen->number = MIN(screen->number * 10 + (byte - '0'), BOX_SCREEN_COLUMNS);
	}
}

static void take_escape(struct box_screen *screen, guchar byte)
{
	screen->state = IN_TEXT;
	screen->number = 0;
	screen->number_ended = false;
	if (byte == '[')
		screen->state = IN_CONTROL;
	else if (strchr("]PX^_", byte))
		screen->state = IN_STRING;
	else if (byte < '0')
		screen->state = IN_INTERMEDIATES;
	else if (byte == '7')
		screen->saved = screen->cursor;
	else if (byte == '8')
		restore_cursor(screen);
	else if (byte == 'M')
		move_to_row(screen, (gint64)screen->cursor.row - 1);
}

/* Returns false for a byte that cannot be part of the code, and so ends it. */
static bool take_code(struct box_screen *screen, guchar byte)
{
	if (screen->state == IN_STRING)
		return byte >= ' ' && screen->number++ < MAX_STRING;
	if (!g_ascii_isprint(byte))
		return false;
	if (screen->state == IN_ESCAPE)
		take_escape(screen, byte);
	else if (screen->state == IN_CONTROL)
		take_control(screen, byte);
	else if (byte >= (screen->state == IN_INTERMEDIATES ? '0' : '@'))
		screen->state = IN_TEXT;
	return true;
}

static void take_text(struct box_screen *screen, guchar byte)
{
	if (screen->missing && (byte & 0xc0) == 0x80) {
		screen->character |= (guint32)byte << 8 * screen->held++;
		if (!--screen->missing)
			end_character(screen);
		return;
	}
	end_character(screen);
	screen->state = byte == ESC ? IN_ESCAPE : IN_TEXT;
	if (byte >= 0xc0) {
		screen->character = byte;
		screen->held = 1;
		screen->missing = 1 + (byte >= 0xe0) + (byte >= 0xf0);
	} else if (byte == '\n') {
		new_line(screen);
	} else if (byte == '\r') {
		move_to_margin(screen);
	} else if (byte == '\b') {
		move_to_column(screen, (gint64)screen->cursor.column - 1);
	} else if (byte != ESC && byte != '\a' && byte != '\016' && byte != '\017') { /* the last two switch fonts */
		put(screen, byte);
	}
}

void box_screen_feed(struct box_screen *screen, const char *bytes, size_t length, GString *text)
{
	screen->text = text;
	for (size_t i = 0; i < length; i++)
		if (screen->state == IN_TEXT || !take_code(screen, bytes[i]))
			take_text(screen, bytes[i]);
}

void box_screen_finish(struct box_screen *screen, GString *text)
{
	screen->text = text;
	end_character(screen);
	box_screen_flush(screen, text);
}
