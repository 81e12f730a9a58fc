#include "box-mcp/serve/abilities.h"

#include "common/base/json.h"

/* Session ids hold these bits and outlast an upgrade, so a new one goes last. */
enum {
	ROOTS,
	SAMPLING,
	SAMPLING_TOOLS,
	SAMPLING_CONTEXT,
	FORM,
	URL,
};

static const struct {
	const char *capability, *part;
} names[] = {
	[ROOTS] = { "roots", NULL },
	[SAMPLING] = { "sampling", NULL },
	[SAMPLING_TOOLS] = { "sampling", "tools" },
	[SAMPLING_CONTEXT] = { "sampling", "context" },
	[FORM] = { "elicitation", "form" },
	[URL] = { "elicitation", "url" },
};

unsigned abilities_read(const json_t *capabilities)
{
	unsigned abilities = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const json_t *declared = json_object_get(capabilities, names[i].capability);

		if (json_is_object(names[i].part ? json_object_get(declared, names[i].part) : declared))
			abilities |= 1U << i;
	}
	/* Elicitation that names no mode means forms. */
	if (json_is_object(json_object_get(capabilities, "elicitation")) && !(abilities & 1U << URL))
		abilities |= 1U << FORM;
	return abilities;
}

json_t *abilities_write(unsigned abilities)
{
	json_t *capabilities = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		if (!(abilities & 1U << i))
			continue;
		json_object_update_missing_new(capabilities, json_pack("{s{}}", names[i].capability));
		if (names[i].part)
			json_object_set_new(json_object_get(capabilities, names[i].capability), names[i].part,
					    json_object());
	}
	return capabilities;
}

bool abilities_cover(unsigned abilities, const json_t *question)
{
	const char *method = box_json_string(question, "method");
	const json_t *params = json_object_get(question, "params");

	if (g_strcmp0(method, "elicitation/create") == 0)
		return abilities & 1U << (g_strcmp0(box_json_string(params, "mode"), "url") == 0 ? URL : FORM);
	if (g_strcmp0(method, "sampling/createMessage") == 0)
		return abilities & 1U << (json_object_get(params, "tools") ? SAMPLING_TOOLS : SAMPLING);
	return g_strcmp0(method, "roots/list") == 0 && abilities & 1U << ROOTS;
}
