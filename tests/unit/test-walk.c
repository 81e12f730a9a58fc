#include "common/base/file.h"
#include "common/base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	DEPTH = 2100 /* of a path that is longer than PATH_MAX */
};

static int root;

/* NAME/d/d/..., where each directory also holds z, a symlink to its parent. */
static void make_chain(const char *name, int depth)
{
	BOX_AUTO_FD int directory = box_make_directories(root, name, 0700, 0);

	for (int i = 0; i < depth; i++) {
		BOX_AUTO_FD int outer = directory;

		g_assert_no_errno(symlinkat("..", outer, "z"));
		directory = box_make_directories(outer, "d", 0700, 0);
	}
}

static void test_order_and_symlinks(void)
{
	g_auto(BoxWalk) walk = { .sorted = true };
	g_autoptr(GString) seen = g_string_new(NULL);

	make_chain("short", 2);
	box_walk_start(&walk, root, "short", "top");
	do
		g_string_append_printf(seen, "%u:%s%s ", walk.depth, walk.path, box_walk_enter(&walk) ? "/" : "");
	while (box_walk_next(&walk));
	g_assert_cmpstr(seen->str, ==, "0:top/ 1:top/d/ 2:top/d/d/ 2:top/d/z 1:top/z ");
}

static void test_any_depth_with_few_descriptors(void)
{
	g_auto(BoxWalk) walk = { .sorted = true };
	int links = 0;

	make_chain("deep", DEPTH);
	box_walk_start(&walk, root, "deep", "");
	do
		if (S_ISDIR(walk.st.st_mode))
			g_assert_true(box_walk_enter(&walk));
		else
			links += faccessat(walk.directory, walk.name, F_OK, 0) == 0;
	while (box_walk_next(&walk));
	g_assert_cmpint(links, ==, DEPTH);
}

static void test_moved_directory(void)
{
	g_auto(BoxWalk) walk = { .sorted = true };
	g_autoptr(GString) path = g_string_new("moved");

	make_chain("moved", 100);
	box_walk_start(&walk, root, "moved", "moved");
	while (box_walk_enter(&walk) && walk.depth < 100)
		g_assert_true(box_walk_next(&walk));
	g_string_append_len(path, walk.path + path->len, 120);
	g_assert_no_errno(renameat(root, path->str, root, "elsewhere"));
	while (box_walk_next(&walk))
		if (walk.depth > 60 || walk.depth < 30)
			g_assert_cmpint(walk.failure, ==, 0);
		else if (walk.depth == 60)
			g_assert_cmpint(walk.failure, ==, ESTALE);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_autofree char *path = g_dir_make_tmp(NULL, NULL);

	root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	g_test_add_func("/walk/order-and-symlinks", test_order_and_symlinks);
	g_test_add_func("/walk/any-depth", test_any_depth_with_few_descriptors);
	g_test_add_func("/walk/moved-directory", test_moved_directory);
	int status = g_test_run();

	box_remove_tree(AT_FDCWD, path);
	return status;
}
