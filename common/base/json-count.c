#include "common/base/json-count.h"

#include <stdbool.h>

size_t box_json_count_values(const char *text, size_t length)
{
	size_t count = 0;
	bool in_string = false;

	for (size_t i = 0; i < length; i++) {
		if (text[i] == '"')
			in_string = !in_string;
		else if (in_string)
			i += text[i] == '\\';
		else
			count += text[i] == ',' || text[i] == '[' || text[i] == '{';
	}
	return count;
}
