/* The two ways in which LangBot reaches the server. */
#pragma once

#include "box-langbot/routes.h"
#include "box-langbot/stdio.h"
