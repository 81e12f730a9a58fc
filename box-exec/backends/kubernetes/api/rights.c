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

bool kube_check_rights(const struct kube_right *rights, GError **error)
{
	g_autoptr(GString) missing = g_string_new(NULL);

	for (const struct kube_right *right = rights; right->verb; right++) {
		bool allowed;

		if (!ask(right, &allowed, error))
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
