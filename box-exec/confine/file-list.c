#include "box-exec/confine/file-list.h"

#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void free_file(void *data)
{
	struct listed_file *file = data;

	g_free(file->path);
	if (file->content)
		g_string_free(file->content, TRUE);
	g_free(file);
}

GPtrArray *file_list_new(void)
{
	return g_ptr_array_new_with_free_func(free_file);
}

void file_list_add(GPtrArray *files, const char *path, mode_t mode, GString *content)
{
	struct listed_file file = { g_strdup(path), (mode & S_IFMT) | (mode & S_IXOTH ? 0755 : 0644), content };

	g_ptr_array_add(files, g_memdup2(&file, sizeof(file)));
}

static bool create(int top, const struct listed_file *file)
{
	if (S_ISDIR(file->mode))
		return mkdirat(top, file->path, 0755) == 0;
	if (S_ISLNK(file->mode))
		return symlinkat(file->content->str, top, file->path) == 0;
	BOX_AUTO_FD int fd = openat(top, file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->mode & 0777);

	return fd >= 0 && box_write_all(fd, file->content->str, file->content->len);
}

static bool create_with_parents(int top, const struct listed_file *file)
{
	if (create(top, file) || errno == EEXIST)
		return true;
	if (errno != ENOENT)
		return false;
	g_autofree char *path = g_path_get_dirname(file->path);
	BOX_AUTO_FD int parent = box_make_directories(top, path, 0755, 0);

	return parent >= 0 && create(top, file);
}

bool file_list_write(const GPtrArray *files, int parent, const char *name)
{
	mode_t mask = umask(022);
	BOX_AUTO_FD int top = box_make_directories(parent, name, 0755, 0);
	bool written = top >= 0;

	for (guint i = 0; written && i < files->len; i++)
		written = create_with_parents(top, files->pdata[i]);
	umask(mask);
	return written;
}

static GString *read_content(const struct box_walk *walk)
{
	if (!S_ISLNK(walk->st.st_mode))
		return box_read_at(walk->directory, walk->name, walk->st.st_size);
	g_autofree char *target = box_read_link(walk->directory, walk->name);

	return target ? g_string_new(target) : NULL;
}

GPtrArray *file_list_read(int parent, const char *name)
{
	g_autoptr(GPtrArray) files = file_list_new();
	g_auto(BoxWalk) walk = { 0 };

	box_walk_start(&walk, parent, name, "");
	if (!box_walk_enter(&walk))
		return NULL;
	while (box_walk_next(&walk)) {
		bool directory = S_ISDIR(walk.st.st_mode);
		GString *content = directory ? NULL : read_content(&walk);

		file_list_add(files, walk.path, walk.st.st_mode, content);
		if (directory ? !box_walk_enter(&walk) : !content)
			return NULL;
	}
	return g_steal_pointer(&files);
}
