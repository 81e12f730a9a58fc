/*
 * The far end of box-exec/backends/remote/remote.h. It runs in threads of box-init, so that no command can signal it
 * or reach its memory, and it listens on an abstract socket, which no command can remove.
 */
#pragma once

#include <stdbool.h>

/*
 * box-init --remote: makes descriptors 0 and 1 the stream of frames. The process exits when the lease runs out. With
 * `files_apart`, files are left to station_serve_files, which another user runs.
 */
bool station_start(int lease_sec, bool files_apart);

/* box-init --files */
bool station_serve_files(void);

/* box-init --attach: joins stdin and stdout to the station, for whose start it waits that long. */
bool station_attach(int patience_sec);
