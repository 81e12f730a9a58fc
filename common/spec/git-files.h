/* Reads git's own files, which a command may have written. box never runs git: that would run what they name. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Calls `take` for each setting of a config file, without following includes. A key is as `git config --list` shows
 * it. Returns false if the file cannot be read to its end.
 */
bool box_git_read_config(const char *path, void (*take)(const char *key, const char *value, void *user), void *user);

/* The same for the text of such a file, which may be NULL. */
bool box_git_parse_config(const GString *text, void (*take)(const char *key, const char *value, void *user),
			  void *user);

/* Calls `take` for each entry of an index, as far as it is sound. Returns the offset of its extensions. */
size_t box_git_parse_index(const GString *bytes, size_t hash_size,
			   void (*take)(const GString *name, guint32 mode, void *user), void *user);

/* A big-endian number of up to 4 bytes. */
guint32 box_git_number(const guchar *bytes, int size);

/* Whether a key is SECTION.ANYTHING.NAME. */
bool box_git_key_matches(const char *key, const char *section, const char *name);

/* The absolute form of a path in a config, where ~ is `home`. Its symlinks and its dots stay. */
char *box_git_config_path(const char *value, const char *base, const char *home);

/* The path that a file such as .git or commondir holds after `prefix`, made absolute in the same way; or NULL. */
char *box_git_read_pointer(const char *path, const char *prefix);

/* The lines of a text file, or NULL. */
char **box_git_read_lines(const char *path);

/* The paths of the submodules in a git directory's index. NULL if it is too large, or not as git would write it. */
GPtrArray *box_git_list_gitlinks(const char *directory, size_t hash_size);

/* That remembers an index which has not changed for 2 s, by its time. A write through a mapping may not set the time.
 */
void box_git_forget_gitlinks(void);
