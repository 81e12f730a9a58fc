#include "box-exec/backends/kubernetes/api/rights.h"

#include "box-exec/backends/kubernetes/api/client.h"
#include "common/base/json.h"

static bool ask(const struct kube_right *right, bool *allowed, GError **error)
{
	g_auto(GStrv) parts = g_strsplit(right->resource, "/", 2);
	json_auto_t *review = json_pack("{s:s, s:s, s:{s:{s:s, s:s, s:s*, s:s, s:s*}}}", "apiVersion",
					"authorization.k8s.io/v1", "kind", "SelfSubjectAccessReview", "spec",
					"resourceAttributes", "namespace", kube_namespace(), "verb", right->verb,
					"group", right->group, "resource", parts[0], "subresource", parts[1]);
	struct kube_request request = { "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
					.body = review };
	json_auto_t *answer = kube_call(&request, error);

	*allowed = box_json_bool(json_object_get(answer, "status"), "allowed");
	return answer;
}

/* One request, where asking takes one for each right. An authoriser other than RBAC may leave its rules out. */
static json_t *list_rules(GError **error)
{
	json_auto_t *review = json_pack("{s:s, s:s, s:{s:s}}", "apiVersion", "authorization.k8s.io/v1", "kind",
					"SelfSubjectRulesReview", "spec", "namespace", kube_namespace());
	struct kube_request request = { "POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
					.body = review };
	json_auto_t *answer = kube_call(&request, error);

	if (answer)
		return json_incref(json_object_get(json_object_get(answer, "status"), "resourceRules")) ?: json_array();
	if (request.status != 403)
		return NULL;
	g_clear_error(error);
	return json_array();
}

static bool covers(const json_t *rule, const char *key, const char *value)
{
	const json_t *list = json_object_get(rule, key);

	return box_json_contains(list, value) || box_json_contains(list, "*");
}

static bool is_listed(const struct kube_right *right, const json_t *rules)
{
	json_t *rule;
	size_t i;

	json_array_foreach (rules, i, rule)
		if (covers(rule, "verbs", right->verb) && covers(rule, "resources", right->resource) &&
		    covers(rule, "apiGroups", right->group ?: "") &&
		    !json_array_size(json_object_get(rule, "resourceNames")))
			return true;
	return false;
}

bool kube_check_rights(const struct kube_right *rights, GError **error)
{
	g_autoptr(GString) missing = g_string_new(NULL);
	json_auto_t *rules = list_rules(error);

	if (!rules)
		return false;
	for (const struct kube_right *right = rights; right->verb; right++) {
		bool allowed = is_listed(right, rules);

		if (!allowed && !ask(right, &allowed, error))
			return false;
		if (!allowed)
			g_string_append_printf(missing, "%s%s %s%s%s", missing->len ? ", " : "", right->verb,
					       right->resource, right->group ? "." : "", right->group ?: "");
	}
	return !missing->len ||
	       box_fail(error, BOX_BACKEND_UNAVAILABLE,
			"have them granted in a Role of that namespace, or name another in box.kubernetes.namespace",
			"in the namespace %s, box lacks the rights to: %s", kube_namespace(), missing->str);
}
