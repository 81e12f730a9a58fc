#include "common/base/token.h"

#include <errno.h>
#include <glib.h>
#include <sys/random.h>

char *box_token_new(void)
{
	guint64 bits[2];

	if (getrandom(bits, sizeof(bits), 0) != sizeof(bits))
		g_error("getrandom: %s", g_strerror(errno));
	return g_strdup_printf("%016" G_GINT64_MODIFIER "x%016" G_GINT64_MODIFIER "x", bits[0], bits[1]);
}

/* Digests are of one length, whatever the tokens' are. */
bool box_token_equal(const char *token, const char *given)
{
	g_autofree char *expected = g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
	g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, given, -1);
	volatile int difference = 0;

	for (size_t i = 0; expected[i]; i++)
		difference |= expected[i] ^ digest[i];
	return difference == 0;
}
