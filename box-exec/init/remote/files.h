/* Carries out the batches of box-exec/file-record.h, so that an image needs no tools for that. */
#pragma once

/* Takes over the socket, and returns at its end. */
void files_serve(int socket);
