#pragma once

#include "common/base/error.h"

/* Gives up all rights but to resolve names and make IP connections. Call it before any thread starts. */
bool confine_proxy(bool holds_secrets, GError **error);
