#include "box-skill/fetch/download.h"

#include "common/skills/github.h"

enum {
	MAX_REDIRECTS = 10,
	MAX_TRIES = 4,
	FIRST_PAUSE_USEC = 250000,
	MAX_RETRY_AFTER_SEC = 10
};

static bool is_https(const char *url)
{
	return g_ascii_strncasecmp(url, "https://", strlen("https://")) == 0;
}

static bool is_github(const char *url)
{
	g_autofree char *api = box_github_api();

	return g_str_has_prefix(url, api) && url[strlen(api)] == '/';
}

const char *github_token(void)
{
	const char *token = g_getenv("GITHUB_TOKEN");

	return token && *token ? token : NULL;
}

static bool refuse_rate_limit(const struct answer *answer, bool github, GError **error)
{
	gint64 wait = answer->retry_after >= 0 ? answer->retry_after : answer->reset - time(NULL);
	g_autofree char *when =
		wait > 0 ? g_strdup_printf("in %" G_GINT64_FORMAT " min", (wait + 59) / 60) : g_strdup("later");

	return box_fail(error, BOX_RATE_LIMITED,
			github && !github_token() ? "set GITHUB_TOKEN, which has a far higher limit" : NULL,
			"%s rate limit is used up (HTTP %ld): try again %s", github ? "GitHub's" : "the server's",
			answer->status, when);
}

static bool refuse_status(struct answer *answer, bool github, GError **error)
{
	long status = answer->status;
	const char *hint = NULL;

	if (status == 429 || (status == 403 && (answer->remaining == 0 || answer->retry_after >= 0))) {
		answer->passing = answer->remaining != 0;
		return refuse_rate_limit(answer, github, error);
	}
	answer->passing = status == 408 || status == 500 || (status >= 502 && status <= 504);
	if (github && status == 404)
		hint = "check the repository and the ref; a private repository needs GITHUB_TOKEN";
	else if (github && (status == 401 || status == 403))
		hint = "check that GITHUB_TOKEN is valid and may read the repository";
	return box_fail(error, status == 404 ? BOX_NOT_FOUND : BOX_DOWNLOAD_FAILED, hint,
			"the server answered HTTP %ld", status);
}

/* Redirects are followed here, so that each step is checked and the token stops at the first that leaves GitHub. */
static bool follow(const struct request *first, struct answer *answer, GError **error)
{
	g_autofree char *url = g_strdup(first->url);
	const char *token = github_token();

	for (int step = 0; step <= MAX_REDIRECTS; step++) {
		g_autofree char *next = NULL;

		if (!is_https(url) && g_ascii_strncasecmp(url, "http://", strlen("http://")) != 0)
			return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "only http and https addresses are followed");
		if (!is_github(url))
			token = NULL;
		struct request request = step == 0 ? *first : (struct request){ .url = url };

		request.token = token;
		if (!request_send(&request, BODY_FD, answer, &next, error))
			return false;
		if (answer->status == 200 || !next)
			return answer->status == 200 || refuse_status(answer, is_github(first->url), error);
		if (is_https(url) && !is_https(next))
			return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "a redirect leads away from https");
		g_free(url);
		url = g_steal_pointer(&next);
	}
	return box_fail(error, BOX_DOWNLOAD_FAILED, NULL, "more than %d redirects", MAX_REDIRECTS);
}

bool download(const struct request *request, GError **error)
{
	for (int tries = 1;; tries++) {
		struct answer answer = { 0 };

		if (follow(request, &answer, error))
			return true;
		if (!answer.passing || tries == MAX_TRIES || answer.retry_after > MAX_RETRY_AFTER_SEC)
			return false;
		g_clear_error(error);
		g_usleep(answer.retry_after >= 0 ? answer.retry_after * G_USEC_PER_SEC
						 : FIRST_PAUSE_USEC << (tries - 1));
	}
}
