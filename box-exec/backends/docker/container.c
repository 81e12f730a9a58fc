#include "box-exec/backends/docker/container.h"

#include "box-exec/backends/docker/binds.h"
#include "box-exec/backends/docker/engine.h"
#include "box-exec/backends/docker/image.h"
#include "box-exec/backends/docker/init.h"
#include "box-exec/backends/docker/leftovers.h"
#include "box-exec/backends/docker/mounts.h"
#include "box-exec/backends/provider/serve.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/images/entry-point.h"
#include "common/spec/mount.h"

#include <sys/stat.h>
#include <unistd.h>

#define LISTENER_SUFFIX "-listen"

enum {
	CPU_PERIOD_US = 100000,
	NO_GROUP = 65534,
};

/* That of the second container, or NULL if the sandbox needs none. */
static json_t *listener_config;

/* As on the native backend, except that root's workspace needs root. */
static struct owner choose_owner(void)
{
	struct stat st = { .st_uid = NO_GROUP };

	if (geteuid() != 0)
		return (struct owner){ geteuid(), getegid() };
	if (provider.spec->workspace)
		stat(provider.spec->workspace, &st);
	return (struct owner){ st.st_uid, st.st_uid != 0 && st.st_gid == 0 ? NO_GROUP : st.st_gid };
}

/* An engine maps no ids, so root gives the sandbox's user what box keeps for it, such as a hosted server's home. */
static bool hand_over_own_mounts(struct owner owner, GError **error)
{
	g_autofree char *private = box_resolve_existing(provider.spec->private_path);

	for (guint i = 0; geteuid() == 0 && i < provider.spec->mounts->len; i++) {
		const struct box_mount *mount = provider.spec->mounts->pdata[i];
		const char *inside = box_path_beneath(mount->source, private);

		if (mount->writable && inside && *inside && lchown(mount->source, owner.uid, owner.gid) < 0)
			return box_fail_errno(error, "cannot give %s to the sandbox's user", mount->source);
	}
	return true;
}

/* What an engine is, and which limits it can hold. */
struct traits {
	bool rootless, memory, swap, cpus, pids;
};

/* Podman's /info looks for cgroup v1 alone. */
static struct traits podman_traits(const json_t *info)
{
	const json_t *host = json_object_get(info, "host"), *controllers = json_object_get(host, "cgroupControllers");

	return (struct traits){
		.rootless = box_json_bool(json_object_get(host, "security"), "rootless"),
		.memory = box_json_contains(controllers, "memory"),
		.swap = true, /* it does not say, and drops the limit if the kernel lacks it */
		.cpus = box_json_contains(controllers, "cpu"),
		.pids = box_json_contains(controllers, "pids"),
	};
}

static struct traits docker_traits(const json_t *info)
{
	return (struct traits){
		.rootless = box_json_contains(json_object_get(info, "SecurityOptions"), "name=rootless"),
		.memory = box_json_bool(info, "MemoryLimit"),
		.swap = box_json_bool(info, "SwapLimit"),
		.cpus = box_json_bool(info, "CpuCfsQuota"),
		.pids = box_json_bool(info, "PidsLimit"),
	};
}

static bool offer_limit(bool offered, const char *limit)
{
	g_autofree char *problem = g_strdup_printf("the engine cannot limit %s", limit);

	provider_set_limit(limit, offered ? "the engine's cgroup" : NULL);
	if (!offered)
		provider_warn(problem,
			      "enable that cgroup controller; a rootless engine needs it delegated, on cgroup v2");
	return offered;
}

static void set_number(json_t *object, const char *key, gint64 number)
{
	json_object_set_new(object, key, json_integer(number));
}

static void set_limits(json_t *host_config, struct traits traits)
{
	const struct box_spec *spec = provider.spec;
	gint64 memory = spec->memory_mb << 20;

	set_number(host_config, "ShmSize", memory / 2);
	if (offer_limit(traits.memory, "memory")) {
		set_number(host_config, "Memory", memory);
		/* It counts memory and swap together. */
		set_number(host_config, "MemorySwap", memory);
		if (!traits.swap)
			provider_warn("the engine cannot limit swap, so a command can use it beyond --memory",
				      "boot the engine's host with swapaccount=1, or without swap");
	}
	if (!box_json_bool(spec->settings, "docker.cpu_limit_enabled")) {
		provider_set_limit("cpus", NULL);
		provider_warn("the CPU limit is turned off", "set box.docker.cpu_limit_enabled to true");
	} else if (offer_limit(traits.cpus, "cpus")) {
		/* NanoCpus would be refused above the number of the engine's CPUs. */
		set_number(host_config, "CpuPeriod", CPU_PERIOD_US);
		set_number(host_config, "CpuQuota", (gint64)(spec->cpus * CPU_PERIOD_US));
	}
	if (offer_limit(traits.pids, "pids"))
		/* The extra one is box-init. */
		set_number(host_config, "PidsLimit", spec->pids + 1);
}

/* box-init sets no_new_privs. Asked of the engine, it would keep Ubuntu's snap from starting any program. */
static json_t *new_host_config(struct traits traits)
{
	/* clang-format off */
	json_t *config = json_pack("{sb sb sb s[s] ss ss s{ss}}",
		"AutoRemove", true,
		"Init", false,
		"ReadonlyRootfs", provider.spec->read_only_root,
		"CapDrop", "ALL",
		"IpcMode", "private",
		"NetworkMode", provider.spec->network_mode == BOX_NETWORK_ON ? "default" : "none",
		/* The output is frames, and a log would keep all that commands print. */
		"LogConfig", "Type", "none");
	/* clang-format on */

	/* An engine that remaps users would give the workspace's files to one of its own. */
	if (!traits.rootless)
		json_object_set_new(config, "UsernsMode", json_string("host"));
	set_limits(config, traits);
	return config;
}

static json_t *new_environment(const json_t *image)
{
	g_auto(GStrv) own = box_json_to_strv(json_object_get(json_object_get(image, "Config"), "Env"));
	json_t *env = json_pack("[ssss]", "HOME=" BOX_HOME, "USER=box", "LOGNAME=box", "PYTHONUNBUFFERED=1");

	if (!g_environ_getenv(own, "LANG"))
		json_array_append_new(env, json_string("LANG=C.UTF-8"));
	return env;
}

static json_t *new_config(const json_t *image, struct traits traits, struct owner owner, json_t *labels)
{
	/* A rootless engine's root is the user who runs it. */
	g_autofree char *user = traits.rootless ? g_strdup("0:0") : g_strdup_printf("%u:%u", owner.uid, owner.gid);

	/* clang-format off */
	return json_pack("{ss? s[ss] ss ss ss ss so sO sb sb sb sb sb s{s[s]} so}",
		"Image", box_json_string(image, "Id"),
		"Entrypoint", INIT_DIRECTORY "/box-init", "--container",
		/* Even a forced removal by Podman sends this first, and waits. */
		"StopSignal", "SIGKILL",
		"User", user,
		"Hostname", "box",
		"WorkingDir", "/",
		"Env", new_environment(image),
		"Labels", labels,
		/* With StdinOnce, box-init exits when this program does, however that comes about. */
		"OpenStdin", true, "StdinOnce", true, "AttachStdin", true, "AttachStdout", true, "AttachStderr", true,
		"Healthcheck", "Test", "NONE",
		"HostConfig", new_host_config(traits));
	/* clang-format on */
}

static json_t *new_listener_config(const char *name, const json_t *config)
{
	/* clang-format off */
	return json_pack("{sO sO sO sO ss ss s[ss] s{sb sb s[s] s[ss] so s[o] sO*}}",
		"Image", json_object_get(config, "Image"),
		"Labels", json_object_get(config, "Labels"),
		"Healthcheck", json_object_get(config, "Healthcheck"),
		"StopSignal", json_object_get(config, "StopSignal"),
		"User", "0:0",
		"WorkingDir", "/",
		"Entrypoint", INIT_DIRECTORY "/box-init", "--listen",
		"HostConfig",
			"AutoRemove", true,
			"ReadonlyRootfs", true,
			"CapDrop", "ALL",
			"CapAdd", "NET_ADMIN", "NET_BIND_SERVICE",
			"NetworkMode", json_sprintf("container:%s", name),
			"VolumesFrom", json_sprintf("%s:ro", name),
			"UsernsMode", json_object_get(json_object_get(config, "HostConfig"), "UsernsMode"));
	/* clang-format on */
}

/* Podman leaves the mounts and limits until it is attached to, and would then not say what went wrong. */
static bool initialize(const char *name, GError **error)
{
	g_auto(EngineCall) call = { .method = "POST" };

	if (!engine_is_podman() || engine_call(&call, error, "/libpod/containers/%s/init", name))
		return true;
	leftovers_remove(name);
	return false;
}

static bool try_to_create(const char *name, json_t *config, struct owner owner, bool sees_scratch, GError **error)
{
	g_auto(EngineCall) call = { .method = "POST", .json = config };
	json_t *host_config = json_object_get(config, "HostConfig");
	bool mounts_init = sees_scratch && init_can_be_mounted();

	if (!mounts_plan(host_config, owner, sees_scratch, mounts_init, error))
		return false;
	json_object_set_new(config, "Cmd", binds_targets());
	/* The engine uploads nothing into a read-only root. */
	if (!mounts_init)
		json_array_append_new(json_object_get(host_config, "Mounts"),
				      json_pack("{ss ss s{sO}}", "Type", "volume", "Target", INIT_DIRECTORY,
						"VolumeOptions", "Labels", json_object_get(config, "Labels")));
	if (engine_call(&call, error, "/containers/create?name=%s", name) &&
	    (mounts_init || init_upload(name, error)) && initialize(name, error))
		return true;
	const char *missing = engine_is_podman() ? "no such file or directory" : "source path does not exist";

	return strcasestr((*error)->message, missing) ? box_refine(error, BOX_BAD_MOUNT, SAME_PATH_HINT) : false;
}

/* Docker names the missing source. Podman makes an empty directory for it, and then misses box-init. */
static bool misses_scratch(const GError *error)
{
	return box_error_is(error, BOX_BAD_MOUNT) &&
	       (strstr(error->message, provider.id) || strstr(error->message, INIT_DIRECTORY "/box-init"));
}

static bool create(const char *name, json_t *config, struct owner owner, GError **error)
{
	if (try_to_create(name, config, owner, true, error))
		return true;
	if (!misses_scratch(*error))
		return false;
	g_clear_error(error);
	provider_warn("the engine does not see box.local.host_root, so /tmp and $HOME count as memory, and a running "
		      "session cannot gain a skill",
		      SAME_PATH_HINT);
	return try_to_create(name, config, owner, false, error);
}

bool container_create(const char *name, GError **error)
{
	g_auto(EngineCall) info = { .method = "GET", .patience_sec = 10 };
	bool podman = engine_is_podman();
	json_auto_t *image = engine_call(&info, error, podman ? "/libpod/info" : "/info") ? image_obtain(error) : NULL;
	json_auto_t *labels = image ? leftovers_labels(error) : NULL;

	if (!labels)
		return false;
	json_object_set(provider.description, BOX_IMAGE_SETTINGS, json_object_get(image, "Config"));
	struct owner owner = choose_owner();
	json_auto_t *config =
		new_config(image, podman ? podman_traits(info.answer) : docker_traits(info.answer), owner, labels);

	if (box_spec_has_gateway(provider.spec))
		listener_config = new_listener_config(name, config);
	return hand_over_own_mounts(owner, error) && create(name, config, owner, error);
}

static bool start_listener(const char *name, GError **error)
{
	g_auto(EngineCall) creation = { .method = "POST", .json = listener_config }, start = { .method = "POST" };

	return engine_call(&creation, error, "/containers/create?name=%s", name) &&
	       engine_call(&start, error, "/containers/%s/start", name);
}

bool container_start_listener(const char *name, const json_t *places, GError **error)
{
	g_autofree char *listener = g_strconcat(name, LISTENER_SUFFIX, NULL);

	json_object_set(listener_config, "Cmd", (json_t *)places);
	if (start_listener(listener, NULL))
		return true;
	/* An engine may grant no capability. The proxy then serves only the programs that ask for it, and box says so.
	 */
	leftovers_remove(listener);
	json_object_del(json_object_get(listener_config, "HostConfig"), "CapAdd");
	return start_listener(listener, error);
}

void container_remove(const char *name)
{
	g_autofree char *listener = g_strconcat(name, LISTENER_SUFFIX, NULL);

	if (listener_config)
		leftovers_remove(listener);
	g_clear_pointer(&listener_config, json_decref);
	leftovers_remove(name);
}
