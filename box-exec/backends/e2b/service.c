#include "box-exec/backends/e2b/service.h"

#include "box-exec/backends/e2b/egress.h"
#include "box-exec/backends/e2b/lifetime.h"
#include "common/base/json.h"

#include <stdatomic.h>

#define KEY_HINT "set box.e2b.api_key or E2B_API_KEY to a key from E2B's dashboard"
#define ADDRESS_HINT "check the network, and box.e2b.api_url, E2B_API_URL or E2B_DOMAIN"

enum {
	MEMORY_STEP_MB = 128
};

struct service {
	char *key, *url, *domain, *template;
	char *id; /* the sandbox's */
	struct service_size size;
	/* By the wall clock, which goes on while this machine sleeps. */
	time_t created_at;
	_Atomic time_t renewed_at;
	atomic_bool exceeded_lifetime;
};

static const char *given(const char *text)
{
	return text && *text ? text : NULL;
}

/* Whether text can go into a URL or a header as it is. */
static bool is_word(const char *text, const char *punctuation)
{
	for (const char *at = text; at && *at; at++)
		if (!g_ascii_isalnum(*at) && !strchr(punctuation, *at))
			return false;
	return given(text);
}

static bool is_secret(const char *text)
{
	return is_word(text, "-_.~+/=:");
}

static bool is_url(const char *text)
{
	return g_str_has_prefix(text, "https://") || g_str_has_prefix(text, "http://");
}

static char *without_last_slash(const char *url)
{
	return g_strndup(url, strlen(url) - g_str_has_suffix(url, "/"));
}

/* To LangBot, api_url is a domain. */
static void choose_address(struct service *service, const char *setting)
{
	bool is_domain = setting && !is_url(setting);
	const char *url = setting ?: given(g_getenv("E2B_API_URL"));

	service->domain = without_last_slash(is_domain ? setting : given(g_getenv("E2B_DOMAIN")) ?: "e2b.app");
	service->url = url && !is_domain ? without_last_slash(url) : g_strconcat("https://api.", service->domain, NULL);
}

static bool check_settings(const struct service *service, GError **error)
{
	const char *envd_url = given(g_getenv("E2B_SANDBOX_URL"));

	if (!*service->key)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, KEY_HINT, "there is no API key for E2B");
	if (!is_secret(service->key))
		return box_fail(error, BOX_BAD_CONFIG, KEY_HINT, "the API key for E2B has characters that no key has");
	if (!is_url(service->url) || !is_word(service->domain, "-.:") || (envd_url && !is_url(envd_url)))
		return box_fail(error, BOX_BAD_CONFIG,
				"check box.e2b.api_url, E2B_DOMAIN, E2B_API_URL and E2B_SANDBOX_URL",
				"an address of E2B's is neither a domain nor an http or https URL");
	return true;
}

struct service *service_new(const struct service_settings *settings, GError **error)
{
	struct service *service = g_new0(struct service, 1);

	service->key = g_strstrip(g_strdup(given(settings->api_key) ?: g_getenv("E2B_API_KEY") ?: ""));
	service->template = g_strdup(given(settings->template) ?: "base");
	choose_address(service, given(settings->api_url));
	if (!check_settings(service, error))
		g_clear_pointer(&service, service_free);
	return service;
}

static bool call(const struct service *service, const char *method, const char *path, const json_t *body,
		 const char *more_header, struct http_reply *reply, GError **error)
{
	g_autofree char *url = g_strconcat(service->url, path, NULL);
	g_autofree char *key = g_strconcat("X-API-Key: ", service->key, NULL);
	g_autofree char *text = body ? box_json_dump(body) : NULL;
	struct box_fetch request = {
		.method = method,
		.url = url,
		.headers = (const char *[]){ key, more_header, NULL },
		.content_type = body ? "application/json" : NULL,
		.body = text,
		.body_length = text ? strlen(text) : 0,
		.total_sec = HTTP_PATIENCE_SEC,
	};

	return http_send(request, reply, error);
}

static void delete_sandbox(const struct service *service, const char *id)
{
	g_autofree char *path = g_strconcat("/sandboxes/", id, NULL);
	g_auto(HttpReply) reply = { 0 };

	call(service, "DELETE", path, NULL, NULL, &reply, NULL);
}

/* A server that does not know Idempotency-Key makes a sandbox for each attempt. They are too few to fill a page. */
static void delete_twins(const struct service *service, const char *mark)
{
	g_autofree char *path = g_strconcat("/v2/sandboxes?metadata=box_sandbox%3D", mark, NULL);
	g_auto(HttpReply) reply = { 0 };

	if (!call(service, "GET", path, NULL, NULL, &reply, NULL))
		return;
	json_auto_t *found = json_loadb(reply.last.body->str, reply.last.body->len, 0, NULL);
	const json_t *sandbox;
	size_t i;

	json_array_foreach (found, i, sandbox) {
		const char *id = box_json_string(sandbox, "sandboxID");
		const char *its_mark = box_json_string(json_object_get(sandbox, "metadata"), "box_sandbox");

		if (is_word(id, "-_") && g_strcmp0(its_mark, mark) == 0 && g_strcmp0(id, service->id) != 0)
			delete_sandbox(service, id);
	}
}

/* All that E2B is told about a sandbox. */
static json_t *describe_sandbox(const struct service *service, const struct box_spec *spec, const char *mark)
{
	return json_pack("{so si sb sb s{ss}}", "templateID", box_json_text(service->template), "timeout", LIFETIME_SEC,
			 "secure", true, "allow_internet_access",
			 spec->network_mode == BOX_NETWORK_ON || spec->network_mode == BOX_NETWORK_PUBLIC, "metadata",
			 "box_sandbox", mark);
}

/* E2B takes whole CPUs and steps of memory. A limit is rounded down, so that it holds. */
static json_t *describe_size(const struct box_spec *spec)
{
	json_t *size = json_object();

	if (box_json_contains(spec->given, "cpus") && spec->cpus >= 1)
		json_object_set_new(size, "cpuCount", json_integer((json_int_t)spec->cpus));
	if (box_json_contains(spec->given, "memory_mb") && spec->memory_mb >= MEMORY_STEP_MB)
		json_object_set_new(size, "memoryMB", json_integer(spec->memory_mb - spec->memory_mb % MEMORY_STEP_MB));
	return size;
}

/* An older server ignores the request, so only its answer counts. */
static bool was_granted(const json_t *size, const json_t *sandbox, const char *field)
{
	return json_equal(json_object_get(size, field), json_object_get(sandbox, field));
}

static GString *quote(const struct service *service, const struct http_reply *reply)
{
	g_autofree char *words = http_explain(reply);
	GString *cause = g_string_new(words);

	g_string_replace(cause, service->key, "***", 0);
	return cause;
}

static bool refuse(const struct service *service, const struct http_reply *reply, GError **error)
{
	g_autoptr(GString) cause = quote(service, reply);

	if (reply->last.status == 401)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, KEY_HINT, "E2B refused the API key (%s)", cause->str);
	if (reply->last.status == 403)
		return box_fail(
			error, BOX_BACKEND_UNAVAILABLE,
			"in E2B's dashboard, check that the key's team is not blocked, and may use what was asked for",
			"E2B does not allow this team the sandbox (%s)", cause->str);
	if (reply->last.status == 409)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "try again",
				"the request conflicts with another that E2B has had (%s)", cause->str);
	if (reply->last.status == 422)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "try again, and without --allow-host if that was given",
				"E2B could not process the request (%s)", cause->str);
	if (reply->last.status == 429 || reply->last.status >= 500)
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, "try again later, or stop other sandboxes",
				"E2B is busy or failing (%s)", cause->str);
	return box_fail(error, BOX_BACKEND_UNAVAILABLE, "check box.e2b.template or --image, and box.e2b.api_url",
			"E2B made no sandbox from the template \"%s\" (%s)", service->template, cause->str);
}

static char *envd_url(const char *id, const char *domain)
{
	static const char *const with_one_entrance[] = { "e2b.app", "e2b.dev", "e2b.pro", NULL };
	const char *url = given(g_getenv("E2B_SANDBOX_URL"));

	if (url)
		return without_last_slash(url);
	if (g_strv_contains(with_one_entrance, domain))
		return g_strconcat("https://sandbox.", domain, NULL);
	return g_strconcat("https://" ENVD_PORT "-", id, ".", domain, NULL);
}

static bool take_sandbox(struct service *service, const struct http_reply *reply, const json_t *size, struct envd *envd,
			 GError **error)
{
	if (reply->last.status != 200 && reply->last.status != 201)
		return refuse(service, reply, error);
	json_auto_t *sandbox = json_loadb(reply->last.body->str, reply->last.body->len, 0, NULL);
	const char *id = box_json_string(sandbox, "sandboxID");
	const char *token = given(box_json_string(sandbox, "envdAccessToken"));
	const char *domain = given(box_json_string(sandbox, "domain")) ?: service->domain;

	service->id = is_word(id, "-_") ? g_strdup(id) : NULL;
	if (!service->id || (token && !is_secret(token)) || !is_word(domain, "-.:"))
		return box_fail(error, BOX_BACKEND_UNAVAILABLE, ADDRESS_HINT,
				"E2B's answer does not describe a sandbox");
	service->renewed_at = service->created_at = time(NULL);
	service->size.caps_cpus = was_granted(size, sandbox, "cpuCount");
	service->size.caps_memory = was_granted(size, sandbox, "memoryMB");
	envd->url = envd_url(id, domain);
	envd->id_header = g_strconcat("E2b-Sandbox-Id: ", id, NULL);
	envd->token_header = token ? g_strconcat("X-Access-Token: ", token, NULL) : NULL;
	return true;
}

static bool ask_for_sandbox(const struct service *service, const json_t *body, const char *mark,
			    struct http_reply *reply, GError **error)
{
	/* A key stands for one body, and the second differs from the first. */
	g_autofree char *once = g_strconcat("Idempotency-Key: ", mark, service->size.refusal ? "-unsized" : NULL, NULL);

	return call(service, "POST", "/v2/sandboxes", body, once, reply, error) &&
	       ((reply->last.status != 404 && reply->last.status != 405) ||
		call(service, "POST", "/sandboxes", body, once, reply, error));
}

bool service_create(struct service *service, const struct box_spec *spec, const char *mark, struct envd *envd,
		    GError **error)
{
	json_auto_t *body = describe_sandbox(service, spec, mark);
	json_auto_t *size = describe_size(spec);
	g_auto(HttpReply) reply = { 0 };

	if (!egress_add_rules(spec, body, error))
		return false;
	json_auto_t *sized_body = json_copy(body);

	json_object_update(sized_body, size);
	bool answered = ask_for_sandbox(service, sized_body, mark, &reply, error);

	/* As on any backend, a limit that cannot be had is reported, and the command runs. */
	if (answered && json_object_size(size) > 0 &&
	    (reply.last.status == 400 || reply.last.status == 403 || reply.last.status == 422)) {
		service->size.refusal = g_string_free(quote(service, &reply), FALSE);
		answered = ask_for_sandbox(service, body, mark, &reply, error);
	}
	if (!answered) {
		g_prefix_error(error, "cannot reach E2B: ");
		box_refine(error, BOX_BACKEND_UNAVAILABLE, ADDRESS_HINT);
	}
	bool made = answered && take_sandbox(service, &reply, size, envd, error);

	if (reply.doubtful)
		delete_twins(service, mark);
	return made;
}

const struct service_size *service_size(const struct service *service)
{
	return &service->size;
}

/* E2B grants a renewal but cuts it short at the plan's limit, and only past that answers 400. */
bool service_renew(struct service *service)
{
	g_autofree char *path = g_strconcat("/sandboxes/", service->id, "/timeout", NULL);
	json_auto_t *body = json_pack("{si}", "timeout", LIFETIME_SEC);
	g_auto(HttpReply) reply = { 0 };

	if (!call(service, "POST", path, body, NULL, &reply, NULL))
		return true;
	if (reply.last.status < 300)
		service->renewed_at = time(NULL);
	if (reply.last.status == 400 && strstr(reply.last.body->str, "instance length"))
		service->exceeded_lifetime = true;
	return reply.last.status != 404 && !service->exceeded_lifetime;
}

void service_explain_loss(struct service *service, GError **error)
{
	time_t now = time(NULL);

	if (service_renew(service))
		box_fail(error, BOX_SESSION_LOST, "the next command starts a new one",
			 "the connection to box-init at E2B was lost");
	else
		lifetime_explain_end(&(struct lifetime){ now - service->created_at, now - service->renewed_at,
							 service->exceeded_lifetime },
				     error);
}

void service_free(struct service *service)
{
	if (service->id)
		delete_sandbox(service, service->id);
	g_free(service->key);
	g_free(service->url);
	g_free(service->domain);
	g_free(service->template);
	g_free(service->id);
	g_free(service->size.refusal);
	g_free(service);
}
