/* The tools and their parameters, as data. Programs use common/tools/tool.h. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum {
	BOX_TOOL_TIMEOUT_SEC = 30 /* where timeout_sec is absent, and so 0, in the foreground */
};

enum box_parameter_type {
	BOX_PARAMETER_TEXT,
	BOX_PARAMETER_PATH,    /* text whose outer whitespace is dropped */
	BOX_PARAMETER_CONTENT, /* text that may hold NUL */
	BOX_PARAMETER_CHOICE,  /* the first is the default, unless it is required */
	BOX_PARAMETER_INTEGER,
	BOX_PARAMETER_BOOLEAN, /* false by default */
	BOX_PARAMETER_VARIABLES,
};

struct box_parameter {
	const char *name;
	enum box_parameter_type type;
	const char *description;
	bool required;
	const char *default_text;
	const char *choices[5];
	gint64 default_number, min, max; /* a `max` of 0 sets no limit */
	const char *mistaken_for;        /* other agents' names for it, parted by spaces; they are refused, not taken */
	const char *usage;               /* how to write it, where the name alone would not tell one who used those */
};

struct box_tool {
	const char *name, *title, *description;
	bool read_only, open_world;
	const struct box_parameter *parameters; /* ends with a NULL name */
};

/* Ends with a NULL name. */
extern const struct box_tool box_tools[];
