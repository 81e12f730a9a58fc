#include "box-exec/init/buffer.h"

#include <stdlib.h>
#include <unistd.h>

bool memory_is_held;

void buffer_reserve(struct buffer *buffer, size_t size)
{
	memory_is_held |= size > LARGE_TRANSFER;
	if (size <= buffer->capacity)
		return;
	char *grown = realloc(buffer->bytes, size);

	if (!grown)
		_exit(1);
	*buffer = (struct buffer){ grown, size };
}

void buffer_release(struct buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct buffer){ 0 };
}
