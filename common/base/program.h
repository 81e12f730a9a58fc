/* Finding box's other programs. It uses libc alone, for the dispatcher's sake. */
#pragma once

/*
 * The path of one of box's programs, in the build directory or the installation that this one runs from; never from
 * PATH. Returns NULL when it is not there. The caller frees the path.
 */
char *box_program_path(const char *name);

enum {
	BOX_PROGRAM_DIRECTORIES = 2
};

/* The directories that it looks in, in order, which need not exist; or NULL. The caller frees the path. */
char *box_program_directory(int index);
