/* A server may idle for days after one large message, and should not keep the memory that it took. */
#pragma once

/* From now on, freed memory goes back to the system. For a process with one thread, in the default main loop. */
void box_memory_enable_trimming(void);
