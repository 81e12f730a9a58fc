/* The secrets that let a client in. */
#pragma once

#include <stdbool.h>

/* 128 bits from the kernel, in hexadecimal. Release it with g_free. */
char *box_token_new(void);

/* The time that this takes does not depend on how much of `given` is right. */
bool box_token_equal(const char *token, const char *given);
