#include "common/base/capture.h"

#include "common/base/text.h"

enum {
	HEAD = BOX_CAPTURE_LIMIT / 2,
	TAIL = BOX_CAPTURE_LIMIT - HEAD - 100, /* the note needs room too */
};

void box_capture_add(struct box_capture *capture, const char *bytes, size_t length)
{
	if (!capture->kept)
		capture->kept = g_string_new(NULL);
	GString *kept = g_string_append_len(capture->kept, bytes, (gssize)length);

	capture->total += length;
	if (kept->len > (size_t)3 * BOX_CAPTURE_LIMIT)
		g_string_erase(kept, HEAD + 1, (gssize)(kept->len - HEAD - 1 - TAIL));
}

void box_capture_clear(struct box_capture *capture)
{
	if (capture->kept)
		g_string_free(capture->kept, TRUE);
	*capture = (struct box_capture){ 0 };
}

static bool append_ends(GString *text, const struct box_capture *capture)
{
	const GString *kept = capture->kept;
	size_t head = box_utf8_floor(kept->str, HEAD), tail = box_utf8_ceil(kept->str, kept->len - TAIL, kept->len);
	bool head_intact = box_append_utf8(text, kept->str, head);

	g_string_append_printf(text, "\n... [%" G_GUINT64_FORMAT " bytes left out] ...\n",
			       capture->total - head - (kept->len - tail));
	return box_append_utf8(text, kept->str + tail, kept->len - tail) && head_intact;
}

void box_capture_report(const struct box_capture *capture, const char *name, json_t *result)
{
	g_autofree char *truncated_key = g_strconcat(name, "_truncated", NULL);
	g_autofree char *lossy_key = g_strconcat(name, "_lossy", NULL);
	g_autoptr(GString) text = g_string_new(NULL);
	bool truncated = capture->total > BOX_CAPTURE_LIMIT, intact = true;

	if (truncated)
		intact = append_ends(text, capture);
	else if (capture->kept)
		intact = box_append_utf8(text, capture->kept->str, capture->kept->len);
	json_object_set_new(result, name, json_stringn_nocheck(text->str, text->len));
	json_object_set_new(result, truncated_key, json_boolean(truncated));
	json_object_set_new(result, lossy_key, json_boolean(!intact));
}
