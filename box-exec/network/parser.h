/* llhttp, or under its names the library that it replaced, on a system that has no llhttp. */
#pragma once

#ifndef BOX_WITHOUT_LLHTTP
#include <llhttp.h>

/* Returns how many bytes it took before it paused. Sets *fault if they are malformed. */
static inline size_t parser_run(llhttp_t *parser, const llhttp_settings_t *callbacks, const char *bytes, size_t length,
				const char **fault)
{
	parser->settings = (void *)callbacks;
	llhttp_errno_t status = llhttp_execute(parser, bytes, length);

	if (status == HPE_PAUSED)
		return llhttp_get_error_pos(parser) - bytes;
	if (status != HPE_OK)
		*fault = llhttp_get_error_reason(parser);
	return length;
}

#define parser_init(parser, type) llhttp_init(parser, type, NULL)
#define parser_pause(parser) HPE_PAUSED
#else
#include <http_parser.h>

typedef http_parser llhttp_t;
typedef http_parser_settings llhttp_settings_t;
typedef enum http_parser_type llhttp_type_t;

static inline size_t parser_run(llhttp_t *parser, const llhttp_settings_t *callbacks, const char *bytes, size_t length,
				const char **fault)
{
	size_t used = http_parser_execute(parser, callbacks, bytes, length);

	if (parser->http_errno != HPE_OK && parser->http_errno != HPE_PAUSED)
		*fault = http_errno_description(parser->http_errno);
	return used;
}

#define parser_init http_parser_init
#define parser_pause(parser) (http_parser_pause(parser, 1), 0)
#define llhttp_method_name http_method_str
#define llhttp_should_keep_alive http_should_keep_alive
#endif
