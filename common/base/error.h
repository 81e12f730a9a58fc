/* Errors are values: a stable code, a message naming the thing and the cause, and a hint. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* The quoted names are the "code" of a JSON failure. Scripts test them: add, never rename. */
#define BOX_ERRORS(X) \
	X(BOX_FAILED, "failed") \
	X(BOX_USAGE, "usage") \
	X(BOX_INVALID_JSON, "invalid_json") \
	X(BOX_MISSING_ARGUMENT, "missing_argument") \
	X(BOX_BAD_ARGUMENT, "bad_argument") \
	X(BOX_OUTSIDE_WORKSPACE, "outside_workspace") \
	X(BOX_BAD_CONFIG, "bad_config") \
	X(BOX_DISABLED, "disabled") \
	X(BOX_NOT_FOUND, "not_found") \
	X(BOX_PERMISSION_DENIED, "permission_denied") \
	X(BOX_NO_SPACE, "no_space") \
	X(BOX_READ_ONLY, "read_only") \
	X(BOX_TOO_LARGE, "too_large") \
	X(BOX_NOT_A_FILE, "not_a_file") \
	X(BOX_NOT_A_DIRECTORY, "not_a_directory") \
	X(BOX_BAD_PATTERN, "bad_pattern") \
	X(BOX_PATTERN_TOO_COSTLY, "pattern_too_costly") \
	X(BOX_BUSY, "busy") \
	X(BOX_BAD_ENCODING, "bad_encoding") \
	X(BOX_NO_MATCH, "no_match") \
	X(BOX_AMBIGUOUS_MATCH, "ambiguous_match") \
	X(BOX_BAD_SKILL, "bad_skill") \
	X(BOX_SKILL_NOT_FOUND, "skill_not_found") \
	X(BOX_SKILL_MODIFIED, "skill_modified") \
	X(BOX_BAD_ARCHIVE, "bad_archive") \
	X(BOX_CHECKSUM_MISMATCH, "checksum_mismatch") \
	X(BOX_DOWNLOAD_FAILED, "download_failed") \
	X(BOX_RATE_LIMITED, "rate_limited") \
	X(BOX_SKILL_EXISTS, "skill_exists") \
	X(BOX_BAD_MOUNT, "bad_mount") \
	X(BOX_BACKEND_UNAVAILABLE, "backend_unavailable") \
	X(BOX_NOT_TRIED, "not_tried") \
	X(BOX_BAD_IMAGE, "bad_image") \
	X(BOX_SESSION_NOT_FOUND, "session_not_found") \
	X(BOX_SESSION_CONFLICT, "session_conflict") \
	X(BOX_SESSION_LOST, "session_lost") \
	X(BOX_PROCESS_NOT_FOUND, "process_not_found") \
	X(BOX_PROCESS_CONFLICT, "process_conflict") \
	X(BOX_SERVER_FAILED, "server_failed") \
	X(BOX_TIMED_OUT, "timed_out") \
	X(BOX_PROGRAM_NOT_FOUND, "program_not_found") \
	X(BOX_SERVER_EXISTS, "server_exists") \
	X(BOX_CAPACITY, "capacity_exceeded")

enum box_error {
#define BOX_ERROR_CONSTANT(constant, name) constant,
	BOX_ERRORS(BOX_ERROR_CONSTANT)
};

/* Sets *error and returns false. The hint says what to try next, or is NULL. */
bool box_fail(GError **error, enum box_error code, const char *hint, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* The same for a failed system call: errno picks the code and ends the message. */
bool box_fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Gives an error that is already set the code and hint that only the caller knows. Returns false. */
bool box_refine(GError **error, enum box_error code, const char *hint);

/* Names the limit that caused an error which box_fail has set, as its JSON's "limit_hit"; or NULL. Returns false. */
bool box_error_blame(GError **error, const char *limit);
const char *box_error_limit(const GError *error);

bool box_error_is(const GError *error, enum box_error code);
const char *box_error_hint(const GError *error);

/* {"ok":false,"error":...,"code":...,"hint":...}, and back again. box_error_from_json returns false. */
json_t *box_error_to_json(const GError *error);
bool box_error_from_json(const json_t *failure, GError **error);

/* Write to stderr, with control characters escaped. */
void box_print_error(const GError *error);
void box_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);
