/* "Did you mean", for the dispatcher, which links no library. */
#pragma once

/* Which of the names, counting from 1, the word is likely to be a misspelling of; or 0. */
int suggest_name(const char *word, char *const *names);
