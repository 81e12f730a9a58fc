#include "common/base/error.h"

#include "common/base/json.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>

typedef struct {
	char *hint, *limit;
} BoxErrorPrivate;

static void box_error_private_init(BoxErrorPrivate *extra)
{
	*extra = (BoxErrorPrivate){ 0 };
}

static void box_error_private_copy(const BoxErrorPrivate *from, BoxErrorPrivate *to)
{
	to->hint = g_strdup(from->hint);
	to->limit = g_strdup(from->limit);
}

static void box_error_private_clear(BoxErrorPrivate *extra)
{
	g_free(extra->hint);
	g_free(extra->limit);
}

GQuark box_error_quark(void);
G_DEFINE_EXTENDED_ERROR(BoxError, box_error)

static const char *const code_names[] = {
#define BOX_ERROR_NAME(constant, name) [constant] = (name),
	BOX_ERRORS(BOX_ERROR_NAME)
};

static bool set_error(GError **error, enum box_error code, const char *hint, const char *message)
{
	if (error) {
		g_set_error_literal(error, box_error_quark(), code, message);
		box_error_get_private(*error)->hint = g_strdup(hint);
	}
	return false;
}

bool box_fail(GError **error, enum box_error code, const char *hint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	return set_error(error, code, hint, message);
}

static enum box_error code_for_errno(int cause, const char **hint)
{
	switch (cause) {
	case ENOENT:
	case ENOTDIR:
		return BOX_NOT_FOUND;
	case EACCES:
	case EPERM:
		return BOX_PERMISSION_DENIED;
	case ENOSPC:
	case EDQUOT:
		*hint = "free some space and try again";
		return BOX_NO_SPACE;
	case EROFS:
		*hint = "mount that file system writable, or use a directory on another";
		return BOX_READ_ONLY;
	case EMFILE:
		*hint = "raise the limit on open files (ulimit -n)";
		return BOX_FAILED;
	default:
		return BOX_FAILED;
	}
}

bool box_fail_errno(GError **error, const char *format, ...)
{
	int cause = errno;
	const char *hint = NULL;
	enum box_error code = code_for_errno(cause, &hint);
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *action = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	box_fail(error, code, hint, "%s: %s", action, g_strerror(cause));
	errno = cause;
	return false;
}

bool box_refine(GError **error, enum box_error code, const char *hint)
{
	if (!error)
		return false;
	g_autoptr(GError) cause = g_steal_pointer(error);
	return set_error(error, code, hint, cause->message);
}

/* GLib's file functions give their cause as a code of their own. */
static int errno_of(const GError *error)
{
	static const int causes[] = { EACCES, ENOSPC, EROFS, EMFILE };

	for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
		if (g_error_matches(error, G_FILE_ERROR, g_file_error_from_errno(causes[i])))
			return causes[i];
	return 0;
}

static enum box_error code_of(const GError *error)
{
	const char *hint;

	return error->domain == box_error_quark() ? (enum box_error)error->code
						  : code_for_errno(errno_of(error), &hint);
}

bool box_error_is(const GError *error, enum box_error code)
{
	return error && code_of(error) == code;
}

const char *box_error_hint(const GError *error)
{
	const char *hint = NULL;

	if (error->domain == box_error_quark())
		return box_error_get_private(error)->hint;
	code_for_errno(errno_of(error), &hint);
	return hint;
}

bool box_error_blame(GError **error, const char *limit)
{
	if (error && limit)
		box_error_get_private(*error)->limit = g_strdup(limit);
	return false;
}

const char *box_error_limit(const GError *error)
{
	return error && error->domain == box_error_quark() ? box_error_get_private(error)->limit : NULL;
}

json_t *box_error_to_json(const GError *error)
{
	const char *hint = box_error_hint(error);

	return json_pack("{sb so ss so ss*}", "ok", false, "error", box_json_text(error->message), "code",
			 code_names[code_of(error)], "hint", box_json_text(hint ? hint : ""), "limit_hit",
			 box_error_limit(error));
}

bool box_error_from_json(const json_t *failure, GError **error)
{
	const char *message = box_json_string(failure, "error");
	const char *hint = box_json_string(failure, "hint");
	enum box_error code = BOX_FAILED;

	for (size_t i = 0; i < G_N_ELEMENTS(code_names); i++)
		if (g_strcmp0(code_names[i], box_json_string(failure, "code")) == 0)
			code = i;
	set_error(error, code, hint && *hint ? hint : NULL, message ? message : "no cause was given");
	return box_error_blame(error, box_json_string(failure, "limit_hit"));
}

static void print_line(const char *label, const char *text)
{
	g_autofree char *printable = box_printable(text);

	fprintf(stderr, "%s%s\n", label, printable);
}

void box_print_error(const GError *error)
{
	print_line("box: ", error->message);
	if (box_error_hint(error))
		print_line("hint: ", box_error_hint(error));
}

void box_warn(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	print_line("box: warning: ", message);
}
