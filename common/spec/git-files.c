#include "common/spec/git-files.h"

#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>

enum {
	LONGEST_CONFIG = 4 << 20,
	LONGEST_POINTER = 1 << 20, /* git's own limit */
	LONGEST_INDEX = 256 << 20,
	INDEX_HEADER = 12,
	EXTENSION_HEADER = 8,
	END_MARK = 32, /* the size of the extension EOIE */
	ENTRY_MODE = 24,
	ENTRY_HASH = 40,
	EXTENDED_FLAG = 0x4000,
	LONG_NAME = 0xfff,
	GITLINK = 0160000,
};

/* Opening a FIFO or a device could block, or do something. */
static GString *read_regular(const char *path, size_t limit)
{
	BOX_AUTO_FD int found = open(path, O_PATH | O_CLOEXEC);
	struct stat st;

	if (found < 0 || fstat(found, &st) < 0)
		return NULL;
	errno = S_ISREG(st.st_mode) ? EFBIG : EINVAL;
	if (!S_ISREG(st.st_mode) || (size_t)st.st_size > limit)
		return NULL;
	BOX_AUTO_FD int fd = box_reopen(found, O_RDONLY);

	return fd < 0 ? NULL : box_read_all(fd, limit);
}

static const char *read_section(const char *at, GString *section)
{
	g_string_truncate(section, 0);
	while (g_ascii_isalnum(*at) || *at == '-' || *at == '.')
		g_string_append_c(section, g_ascii_tolower(*at++));
	at += strspn(at, " \t\r");
	if (*at == '"') {
		g_string_append_c(section, '.');
		for (at++; *at != '"'; at++) {
			at += *at == '\\';
			if (!*at || *at == '\n')
				return NULL;
			g_string_append_c(section, *at);
		}
		at++;
	}
	return *at == ']' ? at + 1 : NULL;
}

static const char *read_escape(const char *at, GString *value)
{
	static const char letters[] = "ntb\\\"", meanings[] = "\n\t\b\\\"";
	const char *letter = *at ? strchr(letters, *at) : NULL;

	if (letter)
		g_string_append_c(value, meanings[letter - letters]);
	return letter || *at == '\n' ? at : NULL;
}

static const char *read_value(const char *at, GString *value)
{
	bool quoted = false;
	size_t kept = 0;

	for (; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
		bool blank = !quoted && strchr(" \t\r", *at);

		if (*at == '"')
			quoted = !quoted;
		else if (*at == '\\')
			at = read_escape(at + 1, value);
		else if (!blank || value->len > 0)
			g_string_append_c(value, *at);
		if (!at)
			return NULL;
		if (!blank)
			kept = value->len;
	}
	g_string_truncate(value, kept);
	return quoted ? NULL : at;
}

static const char *read_setting(const char *at, GString *key, GString *value)
{
	g_string_append_c(key, '.');
	while (g_ascii_isalnum(*at) || *at == '-')
		g_string_append_c(key, g_ascii_tolower(*at++));
	at += strspn(at, " \t");
	g_string_truncate(value, 0);
	if (*at == '=')
		return read_value(at + 1, value);
	return !*at || *at == '\n' ? at : NULL;
}

bool box_git_parse_config(const GString *text, void (*take)(const char *key, const char *value, void *user), void *user)
{
	if (!text || strlen(text->str) != text->len)
		return false;
	g_auto(GStrv) lines = g_strsplit(text->str, "\r\n", -1);
	g_autofree char *plain = g_strjoinv("\n", lines);
	g_autoptr(GString) section = g_string_new(NULL), key = g_string_new(NULL), value = g_string_new(NULL);
	const char *at = plain + (g_str_has_prefix(plain, "\xef\xbb\xbf") ? 3 : 0);

	while (at && *at) {
		if (g_ascii_isspace(*at)) {
			at++;
		} else if (*at == '#' || *at == ';') {
			at += strcspn(at, "\n");
		} else if (*at == '[') {
			at = read_section(at + 1, section);
		} else {
			at = g_ascii_isalpha(*at) && section->len < PATH_MAX
				     ? read_setting(at, g_string_assign(key, section->str), value)
				     : NULL;
			if (at)
				take(key->str, value->str, user);
		}
	}
	return at != NULL;
}

bool box_git_read_config(const char *path, void (*take)(const char *key, const char *value, void *user), void *user)
{
	g_autoptr(GString) text = read_regular(path, LONGEST_CONFIG);

	return box_git_parse_config(text, take, user);
}

bool box_git_key_matches(const char *key, const char *section, const char *name)
{
	return g_str_has_prefix(key, section) && key[strlen(section)] == '.' &&
	       g_str_equal(strrchr(key, '.') + 1, name);
}

char *box_git_config_path(const char *value, const char *base, const char *home)
{
	if (home && g_str_has_prefix(value, "~/"))
		return g_build_filename(home, value + 2, NULL);
	return *value == '/' ? g_strdup(value) : g_build_filename(base, value, NULL);
}

char *box_git_read_pointer(const char *path, const char *prefix)
{
	g_autoptr(GString) text = read_regular(path, LONGEST_POINTER);
	g_autofree char *base = g_path_get_dirname(path);

	if (!text || !g_str_has_prefix(text->str, prefix))
		return NULL;
	while (text->len > 0 && (text->str[text->len - 1] == '\n' || text->str[text->len - 1] == '\r'))
		g_string_truncate(text, text->len - 1);
	return box_git_config_path(text->str + strlen(prefix), base, NULL);
}

char **box_git_read_lines(const char *path)
{
	g_autoptr(GString) text = read_regular(path, LONGEST_CONFIG);

	return text ? g_strsplit(text->str, "\n", -1) : NULL;
}

/*
 * See gitformat-index(5). git believes the lengths and offsets in an index. Where they disagree, it could find a
 * submodule that is not found here, so such an index is refused.
 */
struct index {
	const guchar *start, *at, *end;
	guint32 version;
	size_t hash_size;
	GString *name; /* of the last entry, as is the mode */
	guint32 mode;
};

guint32 box_git_number(const guchar *bytes, int size)
{
	guint32 number = 0;

	for (int i = 0; i < size; i++)
		number = number << 8 | bytes[i];
	return number;
}

/* In version 4, a name starts with how much to drop from the end of the one before. */
static size_t read_dropped(const guchar **at)
{
	size_t number = **at & 0x7f;

	while (*(*at)++ & 0x80)
		number = (number + 1) << 7 | (**at & 0x7f);
	return number;
}

static bool read_entry(struct index *index)
{
	size_t fixed = ENTRY_HASH + index->hash_size + 2;

	if (index->end - index->at < (ptrdiff_t)fixed + 2)
		return false;
	guint32 flags = box_git_number(index->at + fixed - 2, 2);
	const guchar *name = index->at + fixed + (flags & EXTENDED_FLAG ? 2 : 0);
	size_t dropped = index->version == 4 ? read_dropped(&name) : index->name->len;

	if (name >= index->end)
		return false;
	g_string_truncate(index->name, index->name->len - MIN(dropped, index->name->len));
	size_t length =
		(flags & LONG_NAME) == LONG_NAME ? strlen((const char *)name) : (flags & LONG_NAME) - index->name->len;

	if (length >= (size_t)(index->end - name) || name[length])
		return false;
	g_string_append_len(index->name, (const char *)name, (gssize)length);
	index->mode = box_git_number(index->at + ENTRY_MODE, 4);
	index->at = index->version == 4 ? name + length + 1 : index->at + ((name - index->at + length + 8) & ~7UL);
	return true;
}

size_t box_git_parse_index(const GString *bytes, size_t hash_size,
			   void (*take)(const GString *name, guint32 mode, void *user), void *user)
{
	if (bytes->len < INDEX_HEADER)
		return bytes->len;
	g_autoptr(GString) name = g_string_new(NULL);
	const guchar *start = (const guchar *)bytes->str;
	struct index index = {
		start, start + INDEX_HEADER, start + bytes->len, box_git_number(start + 4, 4), hash_size, name, 0
	};

	for (guint32 left = box_git_number(start + 8, 4); left > 0 && read_entry(&index); left--)
		take(name, index.mode, user);
	return MIN((size_t)(index.at - start), bytes->len);
}

struct gitlinks {
	GPtrArray *paths;
	size_t hash_size;
	bool nameless; /* a split index has one whose name is in the shared index, so that any name there may be it */
	bool split;
};

static bool leaves_checkout(const char *name)
{
	g_autofree char *names = g_strconcat("/", name, "/", NULL);

	return *name == '/' || strstr(names, "/../");
}

static bool add_entries(struct gitlinks *found, struct index *index, guint32 count)
{
	GString *name = g_string_truncate(index->name, 0);

	for (; count > 0; count--) {
		if (!read_entry(index))
			return false;
		bool is_gitlink = (index->mode & S_IFMT) == GITLINK;

		found->nameless |= is_gitlink && name->len == 0;
		if ((!is_gitlink && !found->nameless) || name->len == 0)
			continue;
		if (name->len >= PATH_MAX || leaves_checkout(name->str))
			return false;
		g_ptr_array_add(found->paths, g_strdup(name->str));
	}
	return true;
}

/* git's threads each start at an offset from this table. `left` is how many entries such tables may still list. */
static bool add_blocks(struct gitlinks *found, struct index index, size_t size, guint32 *left)
{
	const guchar *table = index.at;

	for (size_t row = 4; row + 8 <= size; row += 8) {
		guint32 offset = box_git_number(table + row, 4), count = box_git_number(table + row + 4, 4);

		if (offset > index.end - index.start || count > *left)
			return false;
		*left -= count;
		index.at = index.start + offset;
		if (!add_entries(found, &index, count))
			return false;
	}
	return true;
}

static bool add_extensions(struct gitlinks *found, struct index *index, guint32 entries)
{
	const guchar *mark = index->end - MIN(END_MARK, index->end - index->start);

	if (memcmp(mark, "EOIE", 4) == 0 && box_git_number(mark + EXTENSION_HEADER, 4) != index->at - index->start)
		return false;
	while (index->end - index->at >= EXTENSION_HEADER) {
		const guchar *name = index->at;
		guint32 size = box_git_number(name + 4, 4);

		index->at += EXTENSION_HEADER;
		if (size > index->end - index->at ||
		    (memcmp(name, "IEOT", 4) == 0 && !add_blocks(found, *index, size, &entries)))
			return false;
		found->split |= memcmp(name, "link", 4) == 0;
		index->at += size;
	}
	return index->at == index->end;
}

static bool add_gitlinks(struct gitlinks *found, const char *directory, const char *file)
{
	g_autofree char *path = g_build_filename(directory, file, NULL);
	g_autoptr(GString) bytes = read_regular(path, LONGEST_INDEX);

	if (!bytes || bytes->len < INDEX_HEADER + found->hash_size)
		return bytes || errno != EFBIG;
	g_autoptr(GString) name = g_string_new(NULL);
	const guchar *start = (const guchar *)bytes->str, *end = start + bytes->len - found->hash_size;
	struct index index = {
		start, start + INDEX_HEADER, end, box_git_number(start + 4, 4), found->hash_size, name, 0
	};
	guint32 entries = box_git_number(start + 8, 4);

	return add_entries(found, &index, entries) && add_extensions(found, &index, entries);
}

static GPtrArray *read_gitlinks(const char *directory, size_t hash_size, bool *split)
{
	g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
	struct gitlinks found = { paths, hash_size, false, false };
	bool whole = add_gitlinks(&found, directory, "index");
	BOX_AUTO_FD int fd = found.split ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	g_autoptr(GPtrArray) names = fd >= 0 ? box_list_directory(fd) : NULL;

	for (guint i = 0; whole && names && i < names->len; i++)
		if (g_str_has_prefix(names->pdata[i], "sharedindex.")) {
			whole = add_gitlinks(&found, directory, names->pdata[i]);
			*split = true;
		}
	return whole ? g_steal_pointer(&paths) : NULL;
}

static GPtrArray *kept;

void box_git_forget_gitlinks(void)
{
	g_clear_pointer(&kept, g_ptr_array_unref);
}

/* A keeper asks often, so the answer for the largest index is kept, once no change can get the same time stamp. */
GPtrArray *box_git_list_gitlinks(const char *directory, size_t hash_size)
{
	static struct stat then;
	static size_t kept_hash_size;
	g_autofree char *path = g_build_filename(directory, "index", NULL);
	struct stat now;
	bool split = false;

	if (stat(path, &now) < 0)
		return g_ptr_array_new();
	bool same = kept && box_same_file(&then, &now) && hash_size == kept_hash_size;

	if (same && then.st_ctim.tv_sec == now.st_ctim.tv_sec && then.st_ctim.tv_nsec == now.st_ctim.tv_nsec)
		return g_ptr_array_ref(kept);
	bool settled = now.st_ctim.tv_sec + 2 < time(NULL);
	GPtrArray *paths = read_gitlinks(directory, hash_size, &split);

	if (paths && settled && !split && now.st_size >= then.st_size / 2) {
		box_git_forget_gitlinks();
		kept = g_ptr_array_ref(paths);
		then = now;
		kept_hash_size = hash_size;
	}
	return paths;
}
