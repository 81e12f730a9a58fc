/* The toolchains that box knows: where they are installed, and which of their parts hold no credentials. */
#pragma once

#include <stdbool.h>

/* Each list is of words parted by spaces, and may be NULL. */
struct box_toolchain {
	const char *variable; /* names its root, here and in the sandbox */
	const char *roots;    /* where that is otherwise; ~ is the home, and % is $XDG_DATA_HOME */
	const char *marker;   /* a file by which the parent of a directory on PATH is known for one, wherever it is */
	const char *program;  /* having this on PATH brings it too */
	const char *parts;    /* what is shown of the root; NULL where the root holds installations, each by itself */
	const char *secrets;  /* patterns for what is left out of those parts */
	bool has_pythons;     /* a project's venv may ask for it */
};

/* Ends with a row that has neither roots nor a marker. */
extern const struct box_toolchain box_toolchains[];

/* What is shown of one installation, and of pyenv. Their tops and their etc/ are where tokens are kept. */
extern const char box_installed_parts[], box_pyenv_parts[];

/* Whether a program of this name is a toolchain's manager, which is often installed among personal scripts. */
bool box_toolchain_is_manager(const char *name);

/* Whether a directory holds much else than one installation, even if it has a bin/ and a lib/. */
bool box_toolchain_is_shared(const char *prefix);
