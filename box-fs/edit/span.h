#pragma once

#include <stddef.h>

struct span {
	const char *bytes;
	size_t length;
};
