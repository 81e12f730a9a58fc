/*
 * Which skills a session has activated. The record is a file beside the session's own (common/client/session-record.h),
 * and lasts as long, so it needs no running sandbox. Every command brings the recorded skills as mounts in its spec.
 */
#pragma once

#include "common/skills/skill.h"
#include "common/spec/spec.h"

/* Adds the session's activated skills to the spec's mounts and to spec->activated, but for those unbound or gone. */
bool box_activation_load(struct box_spec *spec, GError **error);

/* Records a skill for the spec's session, mounts it there if that is running, and adds it to spec->activated. */
bool box_activate(const struct box_spec *spec, const struct box_skill *skill, GError **error);

/* The read-only mount of a skill from the store, to which the rules of common/spec/mount.h do not apply. */
struct box_mount *box_skill_mount(const struct box_spec *spec, const struct box_skill *skill, GError **error);

/*
 * Mounts the skills that --skill names, without activating them. Unless `named` is NULL it lists them there, for the
 * keeper to give the command their Python environments, and mounts those too.
 */
bool box_skills_add_mounts(struct box_spec *spec, char *const *names, json_t *named, GError **error);
