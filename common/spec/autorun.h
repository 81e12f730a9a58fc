/*
 * The paths in a project that decide what its owner's tools run unasked: git's hooks and configuration, all that leads
 * git to them, and the settings of editors and agents.
 */
#pragma once

#include "common/base/path-route.h"
#include "common/spec/spec.h"

enum box_autorun_kind {
	BOX_AUTORUN_SETTINGS, /* listed only where it exists */
	BOX_AUTORUN_POINTER,  /* a .git file; the same */
	BOX_AUTORUN_CONFIG,
	BOX_AUTORUN_HOOKS,
	BOX_AUTORUN_COMMONDIR,
	/* git must go on writing these, so no mount holds them. */
	BOX_AUTORUN_INDEX,       /* listed only if it cannot be searched for submodules */
	BOX_AUTORUN_OTHER_INDEX, /* of a checkout outside the workspace, or of none; it has not been read */
	BOX_AUTORUN_STEPS,       /* of an unfinished rebase; listed only where they exist */
	BOX_AUTORUN_STRATEGY,    /* of an unfinished rebase or cherry-pick; the same */
};

struct box_autorun {
	enum box_autorun_kind kind;
	struct box_route route; /* with a failure if nothing is there */
	size_t hash_size;       /* of an index */
};

static inline bool box_autorun_is_mountable(const struct box_autorun *item)
{
	return item->kind < BOX_AUTORUN_INDEX;
}

/* Returns whether the survey should go on to the paths that this one names. */
typedef bool box_autorun_visit(const struct box_autorun *item, void *user);

/* Visits each as it is now, but for those that the spec unprotects. They may lie anywhere on the host. */
void box_autorun_survey(const struct box_spec *spec, box_autorun_visit *visit, void *user);

/* Whether one that exists makes git run nothing, as is so for all that `git init` and `git clone` make. */
bool box_autorun_is_inert(const struct box_spec *spec, const struct box_autorun *item);

/* The host's path for a value of --protect or --unprotect. */
char *box_autorun_host_path(const struct box_spec *spec, const char *given);

bool box_autorun_is_unprotected(const struct box_spec *spec, const char *path);

/*
 * For a file tool, which no keeper watches: the protected path that holds `path`, or NULL. That takes in those that are
 * missing, and nearly all of any .git.
 */
char *box_autorun_find(const struct box_spec *spec, const char *path);
