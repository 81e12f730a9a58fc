/* What box-mcp tells box-mcp-remote. It goes in the environment, since anyone can read a command line. */
#pragma once

#define REMOTE_URL_VARIABLE "BOX_MCP_URL"
#define REMOTE_HEADERS_VARIABLE "BOX_MCP_HEADERS" /* "NAME: VALUE", one a line */

#define HEADER_NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~"
