/* Carries out the batches of box-exec/file-record.h, so that an image needs no tools for that. */
#pragma once

#include <stdbool.h>

/* Takes over the socket, and returns at its end. `beside_commands`: they are this process's children. */
void files_serve(int socket, bool beside_commands);
