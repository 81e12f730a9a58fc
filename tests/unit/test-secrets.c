/* The scrubber and the exchange, against a plain replacement of the whole text, over random splits. */
#include "box-exec/network/secrets/exchange.h"

#define VALUE "sk-sk-sk-real/0123456789"
#define STAND_IN "stand_in_aaabbbbccccdddd"

enum {
	SEED = 16,
	ROUNDS = 500,
};

static GArray *secrets;
static GRand *dice;

static size_t some_of(size_t length)
{
	size_t wanted = g_rand_int_range(dice, 1, g_rand_boolean(dice) ? 4 : 200);

	return MIN(wanted, length);
}

/* Values, starts of values and other text, side by side. */
static GString *new_text(void)
{
	static const char *const pieces[] = { VALUE, "sk-", "sk-sk-sk-real/012345678", "\n", " ", "a", "\xff" };
	GString *text = g_string_new(NULL);

	for (int count = g_rand_int_range(dice, 0, 40); count > 0; count--)
		g_string_append(text, pieces[g_rand_int_range(dice, 0, G_N_ELEMENTS(pieces))]);
	return text;
}

static char *cleaned(const GString *text)
{
	g_auto(GStrv) parts = g_strsplit(text->str, VALUE, -1);

	return g_strjoinv(STAND_IN, parts);
}

static char *scrubbed(const char *text, bool is_last)
{
	GString *out = g_string_new(NULL);
	g_auto(Scrubber) scrubber;

	scrubber_init(&scrubber, secrets);
	for (size_t left = strlen(text), size; left > 0; left -= size, text += size)
		scrub(&scrubber, text, size = some_of(left), false, out);
	scrub(&scrubber, "", 0, is_last, out);
	return g_string_free(out, FALSE);
}

static void test_any_split(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		g_autoptr(GString) text = new_text();
		g_autofree char *got = scrubbed(text->str, true), *expected = cleaned(text);

		g_assert_cmpstr(got, ==, expected);
	}
}

static void test_other_spellings(void)
{
	g_autofree char *got = scrubbed("sk-sk-sk-real%2F0123456789 sk-sk-sk-real\\/0123456789", true);
	g_autofree char *expected = g_strjoin(" ", STAND_IN, STAND_IN, NULL);

	g_assert_cmpstr(got, ==, expected);
	for (int before = 0; before < 3; before++) {
		g_autofree char *text = g_strdup_printf("%.*s" VALUE "xyz", before, "ab");
		g_autofree char *encoded = g_base64_encode((guchar *)text, strlen(text));
		g_autofree char *clean = scrubbed(encoded, true);
		gsize length;
		const guchar *decoded = g_base64_decode_inplace(clean, &length);

		/* The first and last byte may share a character with their neighbours. */
		g_assert_cmpmem(decoded + before + 1, strlen(VALUE) - 2, &STAND_IN[1], strlen(VALUE) - 2);
	}
}

static void test_what_is_held_back_says_nothing_of_a_guess(void)
{
	g_autofree char *right = scrubbed("guess: sk-sk-sk-r", false), *wrong = scrubbed("guess: xx-xx-xx-x", false);
	g_autofree char *event = scrubbed("data: sk-sk\n\n", false);

	g_assert_cmpstr(right, ==, wrong);
	g_assert_cmpstr(event, ==, "data: sk-sk\n\n");
}

static void begin(struct exchange *exchange, const char *request)
{
	static const struct box_endpoint host = { .host = "a.test", .port = 443 };

	*exchange = (struct exchange){ .endpoint = &host, .secrets = secrets, .scheme = "https", .reveals = true };
	exchange_start(exchange);
	for (size_t used = 1; *request && used > 0; request += used)
		used = exchange_from_client(exchange, request, some_of(strlen(request)));
}

static void answer(struct exchange *exchange, const GString *bytes)
{
	for (size_t at = 0, used = 1; at < bytes->len && used > 0; at += used)
		used = exchange_from_server(exchange, bytes->str + at, some_of(bytes->len - at));
}

static void deflate_text(GString *text)
{
	g_autofree Bytef *packed = g_malloc(compressBound(text->len));
	uLongf length = compressBound(text->len);

	g_assert_cmpint(compress(packed, &length, (Bytef *)text->str, text->len), ==, Z_OK);
	g_string_append_len(g_string_truncate(text, 0), (char *)packed, (gssize)length);
}

static GString *new_response(GString *body, enum framing framing, bool compressed)
{
	GString *response = g_string_new("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 " VALUE "\r\nEcho: " VALUE "\r\n");

	if (compressed) {
		deflate_text(body);
		g_string_append(response, "Content-Encoding: deflate\r\n");
	}
	if (framing == BY_LENGTH)
		g_string_append_printf(response, "Content-Length: %zu\r\n", body->len);
	g_string_append(response, framing == IN_CHUNKS ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
	do {
		g_autoptr(GString) piece = g_string_new_len(body->str, (gssize)some_of(body->len));

		g_string_erase(body, 0, (gssize)piece->len);
		message_frame(response, piece, framing, body->len == 0);
	} while (body->len > 0);
	return response;
}

static void test_a_response_keeps_its_framing(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		g_autoptr(GString) body = new_text();
		g_autofree char *expected = cleaned(body);
		g_autoptr(GString) response = new_response(body, BY_LENGTH + i % 3, i % 2);
		g_auto(Exchange) exchange;
		g_auto(Message) got;
		size_t used;

		begin(&exchange, "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n");
		answer(&exchange, response);
		exchange_server_ended(&exchange);
		const char *bytes = exchange.to_client->str + strlen("HTTP/1.1 100 Continue\r\n\r\n");

		message_init(&got, HTTP_RESPONSE);
		g_assert_cmpint(message_read_head(&got, bytes, strlen(bytes), &used), ==, COMPLETE);
		bytes += used;
		g_assert_cmpint(message_read_body(&got, bytes, strlen(bytes), &used), ==, COMPLETE);
		g_assert_cmpstr(bytes + used, ==, "");
		g_assert_cmpstr(got.target->str, ==, STAND_IN);
		g_assert_cmpstr(message_header(&got, "echo"), ==, STAND_IN);
		g_assert_cmpstr(got.body->str, ==, expected);
	}
}

/* Takes the frames of one text message, which has pings between them. */
static char *read_fragments(const GString *bytes)
{
	const guint8 *at = (const guint8 *)strstr(bytes->str, "\r\n\r\n") + 4;
	GString *message = g_string_new(NULL);

	for (guint8 opcode = 1, first = 0; first != 0x80 && first != 0x81;) {
		size_t length = at[1] == 126 ? at[2] << 8 | at[3] : at[1];

		first = at[0];
		at += at[1] == 126 ? 4 : 2;
		if (first == 0x89) {
			g_assert_cmpmem(at, length, STAND_IN, strlen(STAND_IN));
		} else {
			g_assert_cmpint(first & 0x7f, ==, opcode);
			g_string_append_len(message, (const char *)at, (gssize)length);
			opcode = 0;
		}
		at += length;
	}
	g_assert_true(at == (const guint8 *)bytes->str + bytes->len);
	return g_string_free(message, FALSE);
}

static void test_frames(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		g_autoptr(GString) text = new_text();
		g_autoptr(GString) bytes =
			g_string_new("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
		g_auto(Exchange) exchange;
		size_t at = 0;

		do {
			size_t size = some_of(text->len - at);
			const char header[] = { (char)((at == 0) | (at + size == text->len) << 7), 126, 0, (char)size };

			g_string_append_printf(bytes, "\x89%c" VALUE, (int)strlen(VALUE));
			g_string_append_len(g_string_append_len(bytes, header, 4), text->str + at, (gssize)size);
			at += size;
		} while (at < text->len);
		begin(&exchange, "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n");
		answer(&exchange, bytes);
		g_autofree char *got = read_fragments(exchange.to_client), *expected = cleaned(text);

		g_assert_cmpstr(got, ==, expected);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	dice = g_rand_new_with_seed(SEED);
	secrets = g_array_new(FALSE, FALSE, sizeof(struct secret));
	g_array_append_vals(secrets, &(struct secret){ VALUE, STAND_IN }, 1);
	g_test_add_func("/secrets/any-split", test_any_split);
	g_test_add_func("/secrets/spellings", test_other_spellings);
	g_test_add_func("/secrets/held-back", test_what_is_held_back_says_nothing_of_a_guess);
	g_test_add_func("/secrets/framing", test_a_response_keeps_its_framing);
	g_test_add_func("/secrets/frames", test_frames);
	return g_test_run();
}
