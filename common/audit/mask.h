/* Hiding credentials in text that is to be kept. docs/audit.md lists the kinds. */
#pragma once

/*
 * The text with *** for each credential, or NULL if it has none. The text may be a script, so a mask covers a blank or
 * an operator only within quotes that surely hold data.
 */
char *box_mask_credentials(const char *text);
