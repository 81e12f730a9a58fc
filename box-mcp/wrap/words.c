#include "box-mcp/wrap/words.h"

const char *words_at(const json_t *words, size_t index)
{
	const char *word = json_string_value(json_array_get(words, index));

	return word ? word : "";
}

json_t *words_of_entry(const json_t *form)
{
	json_t *command = json_object_get(form, "command"), *words = json_array();

	if (json_is_array(command))
		json_array_extend(words, command);
	else
		json_array_append(words, command);
	json_array_extend(words, json_object_get(form, "args"));
	return words;
}

bool words_start_with(const json_t *words, const char *program)
{
	g_autofree char *name = g_path_get_basename(words_at(words, 0));

	return g_str_equal(name, program);
}

size_t words_after_run(const json_t *words)
{
	bool by_dispatcher = words_start_with(words, "box") && g_str_equal(words_at(words, 1), "mcp");
	size_t verb = by_dispatcher ? 2 : 1;

	return (by_dispatcher || words_start_with(words, "box-mcp")) && g_str_equal(words_at(words, verb), "run")
		       ? verb + 1
		       : 0;
}

size_t words_separator(const json_t *words)
{
	size_t index = words_after_run(words);

	for (bool may_be_value = false; index < json_array_size(words); index++) {
		const char *word = words_at(words, index);

		if (g_str_equal(word, "--") || (*word != '-' && !may_be_value))
			break;
		may_be_value = *word == '-' && !strchr(word, '=');
	}
	return index;
}

/* The value that the word at `index` gives to this flag, or "". */
static const char *value_of(const json_t *words, size_t index, const char *flag)
{
	const char *word = words_at(words, index);

	if (g_str_equal(word, flag))
		return words_at(words, index + 1);
	return g_str_has_prefix(word, flag) && word[strlen(flag)] == '=' ? word + strlen(flag) + 1 : "";
}

bool words_pass_variable(const json_t *words, const char *name)
{
	static const char *const flags[] = { "-e", "--env", "--secret" };

	for (size_t i = 0, end = words_separator(words); i < end; i++) {
		for (size_t k = 0; k < G_N_ELEMENTS(flags); k++) {
			const char *value = value_of(words, i, flags[k]);

			if (g_str_has_prefix(value, name) && strcspn(value, "=@") == strlen(name))
				return true;
		}
	}
	return false;
}
