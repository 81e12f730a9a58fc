/* Reads a client's request, and starts or stops the server as that demands. */
#pragma once

/* Takes over the connection. */
void requests_serve(int fd);
