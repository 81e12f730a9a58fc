#include "box-exec/backends/docker/copy.h"
#include "common/base/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	DEPTH = 150
};

static char *top;
static int root;

static void refresh(const char *source, const char *copy)
{
	g_autofree char *path = g_build_filename(top, source, NULL);
	g_autoptr(GError) error = NULL;

	mirror(path, root, copy, &error);
	g_assert_no_error(error);
}

static bool exists(int directory, const char *path)
{
	struct stat st;

	return fstatat(directory, path, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Each level has a directory and a link beside the next level, so some come after a climb in any order of names. */
static void test_deep_tree(void)
{
	BOX_AUTO_FD int directory = box_make_directories(root, "deep", 0700, 0);

	for (int i = 0; i < DEPTH; i++) {
		BOX_AUTO_FD int outer = directory;

		g_assert_no_errno(mkdirat(outer, "a", 0700));
		directory = box_make_directories(outer, "d", 0700, 0);
		g_assert_no_errno(symlinkat("..", outer, "z"));
	}
	refresh("deep", "deep-copy");
	BOX_AUTO_FD int copy = openat(root, "deep-copy", O_PATH | O_CLOEXEC);

	for (int i = 0; i < DEPTH; i++) {
		BOX_AUTO_FD int outer = copy;
		g_autoptr(GPtrArray) names = box_list_directory(outer);
		g_autofree char *target = box_read_link(outer, "z");

		g_assert_cmpuint(names->len, ==, 3);
		g_assert_cmpstr(target, ==, "..");
		copy = openat(outer, "d", O_PATH | O_CLOEXEC);
	}
}

static void test_changes(void)
{
	BOX_AUTO_FD int inner = box_make_directories(root, "tree/inner", 0700, 0);

	g_assert_no_errno(mkdirat(inner, "lost", 0700));
	g_assert_no_errno(mkdirat(inner, "changed", 0700));
	refresh("tree", "copy");
	g_assert_true(exists(root, "copy/inner/lost"));

	g_assert_true(box_remove_tree(inner, "lost") && box_remove_tree(inner, "changed"));
	g_assert_no_errno(mknodat(inner, "changed", S_IFREG | 0600, 0));
	g_assert_true(box_write_at(inner, "changed", "text"));
	refresh("tree", "copy");
	g_autoptr(GString) text = box_read_at(root, "copy/inner/changed", 100);

	g_assert_cmpstr(text->str, ==, "text");
	g_assert_false(exists(root, "copy/inner/lost"));

	g_assert_true(box_remove_tree(root, "tree"));
	refresh("tree", "copy");
	g_assert_false(exists(root, "copy"));
}

static void test_source_that_holds_the_copy(void)
{
	BOX_AUTO_FD int inner = box_make_directories(root, "outer/inner", 0700, 0);
	g_autofree char *source = g_build_filename(top, "outer", NULL);

	g_assert_false(mirror(source, inner, "copy", NULL));
	g_assert_false(exists(inner, "copy/inner"));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_autofree char *made = g_dir_make_tmp(NULL, NULL);

	root = open(made, O_PATH | O_DIRECTORY | O_CLOEXEC);
	top = box_path_of(root);
	g_assert_no_errno(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	g_test_add_func("/mirror/deep-tree", test_deep_tree);
	g_test_add_func("/mirror/changes", test_changes);
	g_test_add_func("/mirror/source-that-holds-the-copy", test_source_that_holds_the_copy);
	int status = g_test_run();

	box_remove_tree(AT_FDCWD, top);
	g_free(top);
	return status;
}
