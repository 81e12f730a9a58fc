/* Between messages and their text. Declared in rpc.h. */
#include "box-mcp/rpc/text.h"

#include "box-mcp/rpc/verbatim.h"
#include "common/base/json-skim.h"
#include "common/base/text.h"

/* Where a value stands. Only these outer levels are taken apart here; jansson reads the rest. */
enum place {
	BATCH,
	MESSAGE,
	BODY, /* params, or a result */
	PAYLOAD,
	ELSEWHERE,
};

struct reader {
	const char *at, *end;
	size_t values;
};

static json_t *load(const char *text, size_t length, json_error_t *cause)
{
	size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL;
	json_t *value = json_loadb(text, length, flags, NULL);

	if (value)
		return value;
	g_autoptr(GString) mended = g_string_new_len(text, (gssize)length);

	verbatim_mend_surrogates(mended->str);
	value = json_loadb(mended->str, mended->len, flags, NULL);
	return value ? value : json_loadb(mended->str, mended->len, flags | JSON_DECODE_INT_AS_REAL, cause);
}

static bool take(struct reader *reader, char byte)
{
	reader->at = verbatim_skip_space(reader->at, reader->end);
	if (reader->at == reader->end || *reader->at != byte)
		return false;
	reader->at++;
	return true;
}

static enum place place_of(const char *key, enum place parent)
{
	if (parent == BODY)
		return g_str_equal(key, "arguments") || g_str_equal(key, "structuredContent") ? PAYLOAD : ELSEWHERE;
	return g_str_equal(key, "params") || g_str_equal(key, "result") ? BODY : ELSEWHERE;
}

static json_t *read_value(struct reader *reader, enum place place);

static json_t *read_object(struct reader *reader, enum place place)
{
	json_auto_t *object = json_object();

	if (take(reader, '}'))
		return json_incref(object);
	do {
		json_auto_t *name = read_value(reader, ELSEWHERE);
		const char *key = json_string_value(name);

		if (!key || strlen(key) < json_string_length(name) || !take(reader, ':') ||
		    json_object_set_new(object, key, read_value(reader, place_of(key, place))) < 0)
			return NULL;
	} while (take(reader, ','));
	return take(reader, '}') ? json_incref(object) : NULL;
}

static json_t *read_batch(struct reader *reader)
{
	json_auto_t *batch = json_array();

	if (take(reader, ']'))
		return json_incref(batch);
	do {
		if (json_array_append_new(batch, read_value(reader, MESSAGE)) < 0)
			return NULL;
	} while (take(reader, ','));
	return take(reader, ']') ? json_incref(batch) : NULL;
}

static json_t *read_value(struct reader *reader, enum place place)
{
	if (++reader->values > RPC_MAX_VALUES)
		return NULL;
	if (place == BATCH && take(reader, '['))
		return read_batch(reader);
	if (place <= BODY && take(reader, '{'))
		return read_object(reader, place);
	const char *start = verbatim_skip_space(reader->at, reader->end),
		   *end = verbatim_skip_value(start, reader->end);

	if (!end)
		return NULL;
	reader->at = end;
	if (place == PAYLOAD && (*start == '{' || *start == '['))
		return verbatim_new(start, end);
	/* Most values here are keys and words, for which setting up jansson's parser is most of the work. */
	if (*start == '"' && !memchr(start, '\\', end - start))
		return json_stringn(start + 1, end - start - 2);
	reader->values += box_json_count_values(start, end - start);
	return reader->values > RPC_MAX_VALUES ? NULL : load(start, end - start, NULL);
}

/* jansson says best what is wrong with a text, but builds all that comes before the fault. */
static void explain(const struct reader *reader, const char *text, GError **error)
{
	size_t length = reader->end - text;
	json_error_t cause = { 0 };

	if (reader->values > RPC_MAX_VALUES) {
		box_fail(error, BOX_TOO_LARGE, NULL, "it holds more than %d values", RPC_MAX_VALUES);
		return;
	}
	if (error && box_json_count_values(text, length) <= RPC_MAX_VALUES)
		json_decref(load(text, length, &cause));
	if (*cause.text)
		box_fail(error, BOX_INVALID_JSON, NULL, "%s (at byte %d)", cause.text, cause.position);
	else
		box_fail(error, BOX_INVALID_JSON, NULL, "there is a fault after byte %td", reader->at - text);
}

static json_t *parse(const char *text, size_t length, enum place place, GError **error)
{
	size_t start = box_bom_length(text, length);
	struct reader reader = { .at = text + start, .end = text + length };
	json_auto_t *value = read_value(&reader, place);

	if (value && verbatim_skip_space(reader.at, reader.end) == reader.end)
		return json_incref(value);
	explain(&reader, text + start, error);
	return NULL;
}

json_t *rpc_parse(const char *text, size_t length, GError **error)
{
	return parse(text, length, BATCH, error);
}

json_t *rpc_parse_payload(const char *text, size_t length, GError **error)
{
	return parse(text, length, PAYLOAD, error);
}

json_t *rpc_open_payload(json_t *payload, GError **error)
{
	const char *text = verbatim_text(payload);

	return text ? parse(text, strlen(text), ELSEWHERE, error) : json_incref(payload);
}

bool rpc_payload_is_object(const json_t *payload)
{
	const char *text = verbatim_text(payload);

	return text ? *text == '{' : json_is_object(payload);
}

char *rpc_dump(const json_t *message)
{
	GString *text = g_string_new(NULL);

	verbatim_dump(text, message, PAYLOAD - BATCH);
	return g_string_free(text, FALSE);
}
