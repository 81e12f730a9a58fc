/*
 * A model reads these descriptions, and little else, when it chooses a tool and fills in its arguments. Another tool is
 * named in backticks: describe.c leaves out the sentence where that tool is not on offer, and adds the sandbox's facts.
 */
#include "common/tools/table.h"

#include "common/spec/spec.h"

#define PATH_FORM "Relative to /workspace, or starting with /workspace."
#define READABLE_PATH_FORM "Relative to /workspace, or starting with /workspace, /tmp or the path of $HOME."
#define SKIPPED \
	"what git ignores (outside a repository: node_modules, venv, dist, build and the like), unless you name it " \
	"or set no_skip"
#define NO_SKIP \
	{ \
		"no_skip", BOX_PARAMETER_BOOLEAN, "Also search what is normally passed over, such as ignored files.", \
			.mistaken_for = "no_ignore include_ignored hidden include_hidden respect_git_ignore -u" \
	}
#define FILE_NAMES "file_path file filename target_file absolute_path relative_path"
#define DIRECTORY_NAMES "dir directory dir_path cwd root folder target_directory search_path file_path paths"
#define CHARSET(text) \
	{ \
		"charset", BOX_PARAMETER_TEXT, \
			text " if it is not UTF-8, such as gb18030, shift_jis or windows-1252.", \
			.mistaken_for = "encoding codec file_encoding" \
	}

static const struct box_parameter exec_parameters[] = {
	{ "command", BOX_PARAMETER_TEXT,
	  "The text for bash, or for sh if there is no bash. It may have many lines, pipes and here-documents.",
	  .required = true, .mistaken_for = "cmd script code commands command_line shell_command args argv" },
	{ "workdir", BOX_PARAMETER_PATH, "The directory to start in; it is made if missing. " PATH_FORM,
	  .mistaken_for = "cwd working_directory working_dir directory dir dir_path path" },
	{ "timeout_sec", BOX_PARAMETER_INTEGER, "Seconds until the command is killed.", .min = 1,
	  .mistaken_for = "timeout timeout_ms timeout_seconds time_limit", .usage = "in seconds" },
	{ "background", BOX_PARAMETER_BOOLEAN, "Return a process_id for `process` at once, and let the command run on.",
	  .mistaken_for = "run_in_background is_background detach async" },
	{ "tty", BOX_PARAMETER_BOOLEAN, "Give the command a terminal, as a REPL or a password prompt needs.",
	  .mistaken_for = "pty terminal interactive" },
	{ "env", BOX_PARAMETER_VARIABLES, "Environment variables for this command alone.",
	  .mistaken_for = "environment env_vars envs variables" },
	{ "description", BOX_PARAMETER_TEXT, "A few words on what the command is for. It changes nothing.",
	  .mistaken_for = "explanation justification reason" },
	{ 0 },
};

static const struct box_parameter process_parameters[] = {
	{ "action", BOX_PARAMETER_CHOICE,
	  "read returns the output that is new; write types input, and then reads; kill ends the process with all that "
	  "it started; list gives every process.",
	  .required = true, .choices = { "read", "write", "kill", "list" }, .mistaken_for = "op operation command" },
	{ "process_id", BOX_PARAMETER_PATH, "As it was returned when the command was started. Not for list.",
	  .mistaken_for = "id pid process name session_id bash_id shell_id task_id" },
	{ "input", BOX_PARAMETER_TEXT,
	  "For write: exactly what to type, so end a line with a newline. Alone, U+0003 is Ctrl-C and U+0004 is "
	  "Ctrl-D.",
	  .mistaken_for = "chars data text stdin keys" },
	{ "wait_sec", BOX_PARAMETER_INTEGER,
	  "For read and write: the most seconds to wait. It returns sooner when the process ends, or has printed "
	  "something and paused.",
	  .max = 600, .mistaken_for = "wait timeout timeout_sec yield_time_ms", .usage = "in seconds" },
	{ 0 },
};

static const struct box_parameter read_parameters[] = {
	{ "path", BOX_PARAMETER_PATH, "The file or directory. " READABLE_PATH_FORM, .required = true,
	  .mistaken_for = FILE_NAMES " dir directory dir_path" },
	{ "offset", BOX_PARAMETER_INTEGER, "The first line to return, counted from 1. To go on, pass next_offset.",
	  .default_number = 1, .min = 1,
	  .mistaken_for = "start_line start line line_number line_start from_line view_range next_offset",
	  .usage = "the first line, with \"limit\" for how many" },
	{ "column", BOX_PARAMETER_INTEGER,
	  "For a very long line, the character to start at, counted from 1: next_column, or near a match's column.",
	  .default_number = 1, .min = 1, .mistaken_for = "next_column col start_column char_offset" },
	{ "limit", BOX_PARAMETER_INTEGER, "The most lines to return.", .default_number = 2000, .min = 1, .max = 10000,
	  .mistaken_for = "end_line end line_end lines max_lines num_lines n_lines count length head",
	  .usage = "a number of lines" },
	{ "max_bytes", BOX_PARAMETER_INTEGER, "The most bytes of the file to return.", .default_number = 51200,
	  .min = 1, .max = 51200, .mistaken_for = "bytes size max_chars" },
	{ "encoding", BOX_PARAMETER_CHOICE, "text returns lines; base64 returns exact bytes, for a binary file.",
	  .choices = { "text", "base64" }, .mistaken_for = "base64 binary format" },
	{ "byte_offset", BOX_PARAMETER_INTEGER,
	  "With base64, the first byte to return, counted from 0. To go on, pass next_byte_offset.",
	  .mistaken_for = "next_byte_offset" },
	CHARSET("The file's character set,"),
	{ 0 },
};

static const struct box_parameter write_parameters[] = {
	{ "path", BOX_PARAMETER_PATH, "The file. " PATH_FORM, .required = true, .mistaken_for = FILE_NAMES },
	{ "content", BOX_PARAMETER_CONTENT, "What to write, exactly: no newline is added.", .required = true,
	  .mistaken_for = "text data body file_text file_content" },
	{ "encoding", BOX_PARAMETER_CHOICE, "text is for text; base64 is decoded first, for a binary file.",
	  .choices = { "text", "base64" }, .mistaken_for = "base64 binary format" },
	{ "mode", BOX_PARAMETER_CHOICE, "overwrite replaces the whole file; append adds to its end.",
	  .choices = { "overwrite", "append" }, .mistaken_for = "append overwrite write_mode" },
	CHARSET("The character set to write text in,"),
	{ 0 },
};

static const struct box_parameter edit_parameters[] = {
	{ "path", BOX_PARAMETER_PATH, "The file, which must exist. " PATH_FORM, .required = true,
	  .mistaken_for = FILE_NAMES },
	{ "old_string", BOX_PARAMETER_CONTENT,
	  "The text to replace, copied exactly, indentation included, with enough around it to match only once.",
	  .required = true, .mistaken_for = "old old_str old_text old_content search find edits" },
	{ "new_string", BOX_PARAMETER_CONTENT, "The text to put in its place. Empty deletes it.", .required = true,
	  .mistaken_for = "new new_str new_text new_content replace replacement" },
	{ "replace_all", BOX_PARAMETER_BOOLEAN, "Replace every match, as when renaming something.",
	  .mistaken_for = "all global allow_multiple expected_replacements count" },
	CHARSET("The file's character set,"),
	{ 0 },
};

static const struct box_parameter glob_parameters[] = {
	{ "pattern", BOX_PARAMETER_TEXT,
	  "Such as *.py or src/**/*.{ts,tsx}. *, ? and [a-z] stay within one name, **/ crosses directories, and "
	  "{a,b} gives alternatives. It is matched against the end of a path, so *.py finds files at any depth.",
	  .required = true, .mistaken_for = "glob glob_pattern file_pattern query name include" },
	{ "path", BOX_PARAMETER_PATH, "The directory to search. " READABLE_PATH_FORM, .default_text = BOX_WORKSPACE,
	  .mistaken_for = DIRECTORY_NAMES },
	NO_SKIP,
	{ 0 },
};

static const struct box_parameter grep_parameters[] = {
	{ "pattern", BOX_PARAMETER_TEXT,
	  "A Perl-style regular expression of at most 1024 characters, matched within one line.", .required = true,
	  .mistaken_for = "query regex regexp search text -e" },
	{ "path", BOX_PARAMETER_PATH, "The file or directory to search. " READABLE_PATH_FORM,
	  .default_text = BOX_WORKSPACE, .mistaken_for = DIRECTORY_NAMES " file" },
	{ "include", BOX_PARAMETER_TEXT, "Search only the files that match this glob, such as *.py or *.{c,h}.",
	  .mistaken_for = "glob type file_pattern include_pattern file_type -g", .usage = "a glob such as *.py" },
	{ "ignore_case", BOX_PARAMETER_BOOLEAN, "Match capital and small letters alike.",
	  .mistaken_for = "-i case_insensitive case_sensitive insensitive" },
	{ "fixed_string", BOX_PARAMETER_BOOLEAN, "Take the pattern as plain text, so that ( [ . * need no escaping.",
	  .mistaken_for = "-F literal fixed" },
	{ "context", BOX_PARAMETER_INTEGER, "How many lines to return before and after each match.", .max = 100,
	  .mistaken_for = "-A -B -C context_lines before after before_context after_context" },
	{ "files_only", BOX_PARAMETER_BOOLEAN, "Return each matching file once, without its lines.",
	  .mistaken_for = "-l files_with_matches output_mode names_only" },
	NO_SKIP,
	CHARSET("The files' character set,"),
	{ 0 },
};

static const struct box_parameter activate_parameters[] = {
	{ "skill_name", BOX_PARAMETER_PATH, "The skill's name, exactly as listed.",
	  .mistaken_for = "name skill command" },
	{ "query", BOX_PARAMETER_TEXT,
	  "In place of skill_name: words to search the skills for. Returns the 20 best names and descriptions.",
	  .mistaken_for = "search keywords pattern" },
	{ 0 },
};

static const struct box_parameter register_skill_parameters[] = {
	{ "path", BOX_PARAMETER_PATH, "The folder, which holds a SKILL.md. " PATH_FORM, .required = true,
	  .mistaken_for = DIRECTORY_NAMES },
	{ "name", BOX_PARAMETER_TEXT,
	  "Lower-case letters, digits and hyphens. By default the name in SKILL.md, or else the folder's.",
	  .mistaken_for = "skill_name skill" },
	{ "display_name", BOX_PARAMETER_TEXT, "A title for people, in place of the one in SKILL.md.",
	  .mistaken_for = "title" },
	{ "description", BOX_PARAMETER_TEXT, "What the skill does and when to use it, in place of that in SKILL.md.",
	  .required = false },
	{ "instructions", BOX_PARAMETER_TEXT, "Markdown, in place of the body of SKILL.md.",
	  .mistaken_for = "body content" },
	{ 0 },
};

const struct box_tool box_tools[] = {
	{ "exec", "Run a command",
	  "Run a shell command in a Linux sandbox, and get its exit code and output. "
	  "To look at files, prefer `read`, `glob` and `grep`. To change them, prefer `write` and `edit`. "
	  "Files in /workspace are kept. /tmp and running processes last until the sandbox has long been idle; cd and "
	  "exported variables end with the call. Stdin is empty. "
	  "For a server, a long job or a program that asks for input, set background and use `process`.",
	  .open_world = true, .parameters = exec_parameters },
	{ "process", "Use a background command",
	  "Read from, type into, kill or list the commands that were started with background. Returns the output that "
	  "is new since the last call, and whether the process is running or its exit code. To wait for an answer or "
	  "a build, give wait_sec; do not sleep.",
	  .open_world = true, .parameters = process_parameters },
	{ "read", "Read a file",
	  "Read a file or list a directory. Text comes back without line numbers, up to 50 KiB a call; if truncated is "
	  "true, call again with offset set to next_offset. A PNG, JPEG, GIF or WebP file of up to 3.75 MiB comes back "
	  "as an image; other binary files need the encoding base64. In a large file, use `grep` first and read from "
	  "the line that it gives.",
	  .read_only = true, .parameters = read_parameters },
	{ "write", "Write a file",
	  "Create a file in the workspace, replace all of one, or append to one. Missing parent directories are made. "
	  "To change part of a file, use `edit`, which keeps the rest.",
	  .parameters = write_parameters },
	{ "edit", "Edit a file",
	  "Replace a piece of text in a file in the workspace. Read the file first: old_string must match once, unless "
	  "replace_all is true. Without an exact match, a single passage that differs only in kinds of space or quote, "
	  "trailing blanks or indentation is edited, and matched says so. Otherwise nothing changes, and the error "
	  "shows the lines that matched or the nearest passage.",
	  .parameters = edit_parameters },
	{ "glob", "Find files by name",
	  "Find files and directories by name. Returns up to 100 paths, the most recently changed "
	  "first, and the total; if truncated is true, narrow the pattern or the path. It passes over " SKIPPED
	  ". To search what files contain, use `grep`.",
	  .read_only = true, .parameters = glob_parameters },
	{ "grep", "Search in files",
	  "Search the contents of files. Returns up to 200 matching lines, each with its file and "
	  "line number; if truncated is true, narrow the pattern, path or include. It passes over " SKIPPED
	  ". To find files by name, use `glob`.",
	  .read_only = true, .parameters = grep_parameters },
	{ "activate", "Activate a skill",
	  "Open a skill that fits the task, before you start on it. Returns instructions to follow, and the skill's "
	  "files, which commands then find at /workspace/.skills/NAME, read-only.",
	  .parameters = activate_parameters },
	{ "register_skill", "Make a skill of a folder",
	  "Copy a folder of the workspace into the skill store, so that it can be activated now and in later "
	  "conversations. Write its SKILL.md first: YAML front matter with name and description, then the "
	  "instructions. It never replaces a skill. To change one that you registered, `activate` it and use `edit`.",
	  .parameters = register_skill_parameters },
	{ 0 },
};
