/* A connection to a secret's host. The input is what the client sends, a byte 1, and what the server sends. */
#include "box-exec/network/secrets/exchange.h"
#include "tests/fuzz/fuzz.h"

#define VALUE "sk-real-value"
#define STAND_IN "stand_in_0123"

static GArray *secrets;

static void scrub_all(struct pieces *input, GString *account)
{
	g_auto(Scrubber) scrubber;

	scrubber_init(&scrubber, secrets);
	while (next_piece(input))
		scrub(&scrubber, input->bytes, input->length, false, account);
	scrub(&scrubber, "", 0, true, account);
	g_assert_null(memmem(account->str, account->len, VALUE, strlen(VALUE)));
}

/* Whatever the client sent, the server reads well-formed requests for its own host. */
static void check_requests(const GString *bytes)
{
	for (size_t at = 0, used; at < bytes->len; at += used) {
		g_auto(Message) request;

		message_init(&request, HTTP_REQUEST);
		g_assert_cmpint(message_read_head(&request, bytes->str + at, bytes->len - at, &used), ==, COMPLETE);
		g_assert_cmpstr(message_header(&request, "host"), ==, "a.test");
		g_assert_true(request.target->str[0] == '/');
		if (message_header(&request, "upgrade"))
			return;
		at += used;
		g_assert_cmpint(message_read_body(&request, bytes->str + at, bytes->len - at, &used), !=, MALFORMED);
	}
}

static bool offer(struct exchange *exchange, size_t (*take)(struct exchange *, const char *, size_t),
		  struct pieces *input, size_t *taken)
{
	if (*taken == input->length) {
		*taken = 0;
		next_piece(input);
	}
	size_t used = input->length ? take(exchange, input->bytes + *taken, input->length - *taken) : 0;

	*taken += used;
	g_assert_cmpuint(*taken, <=, input->length);
	return used > 0;
}

static void converse(const uint8_t *data, size_t size, bool split)
{
	static const struct box_endpoint host = { .host = "a.test", .port = 443 };
	const uint8_t *cut = memchr(data, 1, size);
	size_t asked = cut ? (size_t)(cut - data) : size, from_client = 0, from_server = 0;
	g_auto(Pieces) client = { .data = data, .left = asked, .split = split };
	g_auto(Pieces) server = { .data = cut ? cut + 1 : data, .left = cut ? size - asked - 1 : 0, .split = split };
	g_auto(Exchange) exchange = { .endpoint = &host, .secrets = secrets, .scheme = "https", .reveals = true };

	exchange_start(&exchange);
	while (offer(&exchange, exchange_from_client, &client, &from_client) ||
	       offer(&exchange, exchange_from_server, &server, &from_server))
		continue;
	exchange_server_ended(&exchange);
	g_assert_null(memmem(exchange.to_client->str, exchange.to_client->len, VALUE, strlen(VALUE)));
	check_requests(exchange.to_server);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!secrets) {
		secrets = g_array_new(FALSE, FALSE, sizeof(struct secret));
		g_array_append_vals(secrets, &(struct secret){ VALUE, STAND_IN }, 1);
	}
	check_any_split(scrub_all, data, size);
	converse(data, size, false);
	converse(data, size, true);
	return 0;
}
