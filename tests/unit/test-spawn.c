#include "common/base/file.h"
#include "common/base/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static void expect_output(struct box_spawning spawn, const char *script, const char *expected)
{
	BOX_AUTO_FD int output = -1;
	pid_t pid;

	spawn.argv = (const char *[]){ "/bin/sh", "-c", script, NULL };
	spawn.output = &output;
	g_assert_true(box_spawn(&spawn, &pid, NULL));
	g_autoptr(GString) text = box_read_all(output, 1000);

	g_assert_cmpstr(text->str, ==, expected);
	g_assert_cmpint(waitpid(pid, NULL, 0), ==, spawn.detached ? -1 : pid);
}

static void test_descriptors(void)
{
	g_assert_no_errno(dup2(open("/dev/zero", O_RDONLY), 3));
	g_assert_no_errno(dup2(open("/dev/full", O_RDONLY), 4));
	g_assert_no_errno(dup2(3, 5));
	g_assert_no_errno(dup2(3, 9));
	expect_output((struct box_spawning){ BOX_SPAWN_FDS(-1, -1, -1, 4, 3, -1) },
		      "cd /proc/$$/fd; readlink 0 2 3 4 5 9", "/dev/null\n/dev/null\n/dev/full\n/dev/zero\n");
}

static void test_environment_and_detaching(void)
{
	g_setenv("WANTED", "yes", TRUE);
	g_setenv("SECRET", "no", TRUE);
	g_auto(GStrv) env = box_environment_of((const char *[]){ "WANTED", "UNSET", NULL });

	expect_output((struct box_spawning){ .env = env, BOX_SPAWN_FDS(-1, -1, -1), .detached = true },
		      "echo $WANTED$SECRET", "yes\n");
}

static bool refuse(void *user G_GNUC_UNUSED, GError **error)
{
	return box_fail(error, BOX_FAILED, NULL, "refused");
}

static void test_failures(void)
{
	static const char *const cases[][2] = {
		{ "box-absent", "the program box-absent is missing" },
		{ "/dev/null", "cannot run /dev/null: Permission denied" },
		{ "/bin/sh", "cannot run /bin/sh: refused" },
	};

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
		struct box_spawning spawn = { (const char *[]){ cases[i / 2][0], NULL }, BOX_SPAWN_FDS(-1, -1, -1),
					      .detached = i % 2, .prepare = i / 2 == 2 ? refuse : NULL };
		g_autoptr(GError) error = NULL;

		g_assert_false(box_spawn(&spawn, NULL, &error));
		g_assert_cmpstr(error->message, ==, cases[i / 2][1]);
		g_assert_true(wait(NULL) < 0 && errno == ECHILD);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/spawn/descriptors", test_descriptors);
	g_test_add_func("/spawn/environment-and-detaching", test_environment_and_detaching);
	g_test_add_func("/spawn/failures", test_failures);
	return g_test_run();
}
