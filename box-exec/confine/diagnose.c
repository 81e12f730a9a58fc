#include "box-exec/confine/diagnose.h"

#include "common/base/file.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool setting_is(const char *path, const char *value)
{
	g_autoptr(GString) text = box_read_at(AT_FDCWD, path, 64);

	return text && g_str_equal(g_strchomp(text->str), value);
}

static const char *fix_for_denial(void)
{
	bool root = geteuid() == 0;

	if (!root && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
		return "user namespaces are off for ordinary users: sudo sysctl kernel.unprivileged_userns_clone=1";
	if (prctl(PR_GET_SECCOMP) > 0)
		return "a seccomp filter, such as Docker's default one, may forbid namespaces here: start the "
		       "container "
		       "with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
		       "systempaths=unconfined, and with --user or --cap-add SYS_ADMIN";
	if (!root && setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
		return "AppArmor restricts user namespaces, as on Ubuntu 24.04: install box, copy its profile "
		       "PREFIX/share/box/apparmor/box (PREFIX is /usr or /usr/local) to /etc/apparmor.d, and run "
		       "sudo apparmor_parser -r /etc/apparmor.d/box; for a wheel, follow docs/install.md";
	if (root)
		return "root needs CAP_SYS_ADMIN, CAP_SETUID and CAP_SETGID for this (in Docker, --cap-add SYS_ADMIN "
		       "--security-opt apparmor=unconfined); or run box as an ordinary user";
	return "run box outside any chroot, and see the kernel's log for a denial by AppArmor or SELinux";
}

static const char *fix_for(const GError *error)
{
	if (box_error_is(error, BOX_PERMISSION_DENIED))
		return fix_for_denial();
	/* ENOSPC is how the kernel says that a namespace's quota is used up, or is zero. */
	if (box_error_is(error, BOX_NO_SPACE))
		return "namespaces are turned off or used up: see sysctl user, and raise the limit, as in "
		       "sudo sysctl user.max_user_namespaces=15000";
	return "this backend needs Linux 5.15 or later with user namespaces, /proc, and room for another process";
}

bool diagnose(GError **error)
{
	if (!error || box_error_is(*error, BOX_BAD_MOUNT) || box_error_is(*error, BOX_BAD_IMAGE) ||
	    box_error_is(*error, BOX_BACKEND_UNAVAILABLE))
		return false;
	/* Running out of descriptors, which has its own hint, is no reason to try another backend. */
	if (box_error_is(*error, BOX_FAILED) && box_error_hint(*error))
		return false;
	return box_refine(error, BOX_BACKEND_UNAVAILABLE, fix_for(*error));
}
