/*
 * Every change to a store's set of packages. A package is put together in a stage, out of any scan's sight, and one
 * rename puts it in place. What a killed process leaves is swept away by the next stage_open. A change is on the disk
 * by the time that it is reported.
 */
#pragma once

#include "common/skills/skill.h"
#include "common/workspace/quota-hold.h"
#include "common/workspace/tree-writer.h"

/* Work in a stage. No skill's name has a dot, so these never meet a slot. */
#define STAGE_DOWNLOAD ".download"
#define STAGE_UNPACKED ".unpacked"
#define STAGE_DRAFT ".draft"

typedef struct stage {
	char *store_path; /* as box_skills_path */
	int store;
	char *path; /* of the scratch directory */
	int directory;
	struct box_tree_writer tree; /* the owner, and the limits that all copies share */
	int home, claim, lock;
	char *name;
	bool synced;          /* every slot is on the disk */
	char *lfs_repository; /* on GitHub, for the files that Git LFS pointers stand for; NULL refuses those */
	struct box_quota_hold quota;
} Stage;

/* What one source may hold. */
extern const struct box_tree_writer_limits stage_limits;

/* Makes the tenant's store if need be, and a stage in it. Fails when box.enabled is false. The tenant may be NULL. */
struct stage *stage_open(const char *tenant, GError **error);

/* The same for removing alone. In a full store it has no scratch directory. */
struct stage *stage_open_to_remove(const char *tenant, GError **error);

/* Removes what is left in the stage, and unlocks the store. */
void stage_free(struct stage *stage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stage, stage_free)

/* Makes a directory in the stage, with the store's owner. Returns its descriptor, or -1. */
int stage_directory(const struct stage *stage, const char *path, GError **error);

/*
 * Copies the package at `path` beneath the directory `source` ("." for itself) into the stage as `slot`, any one-part
 * name, and loads the copy; its path is the staged one. The source may be changing. A link that stays in the package is
 * kept, one to elsewhere in `source` becomes a copy, and any other is refused.
 */
struct box_skill *stage_copy(struct stage *stage, int source, const char *path, const char *slot, GError **error);

/* Waits for other changes to end and keeps them out until stage_free or stage_unlock. Call it before deciding what to
 * replace. */
bool stage_lock(struct stage *stage, GError **error);
void stage_unlock(struct stage *stage);

/*
 * Chooses the directory for the skill `name`, relative to the store: where it is installed already, which is
 * BOX_SKILL_EXISTS unless `replace`, or else `name`. `installed` is box_store_list's, read under the lock.
 */
char *stage_place(const struct stage *stage, const GPtrArray *installed, const char *name, bool replace,
		  GError **error);

/*
 * Moves `slot` to `directory`, relative to the store, with its record. Without `replace`, a directory that exists is
 * BOX_SKILL_EXISTS. `origin` is what `box skill update` fetches from (see source.h), or NULL for nothing.
 */
bool stage_commit(struct stage *stage, const char *slot, const char *directory, bool replace, json_t *origin,
		  GError **error);

/* Moves something into the stage or, if there is no room for that, deletes it where it is. A failure sets errno. */
bool stage_take_out(const struct stage *stage, int parent, const char *name);

/* Takes the package at `directory` out of the store with its record, and the folders that this leaves empty. */
bool stage_remove(struct stage *stage, const char *directory, GError **error);
