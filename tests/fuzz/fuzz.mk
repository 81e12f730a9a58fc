# `make fuzz` builds these with clang, in a directory of their own. Each target names the sources that it needs.
FUZZ ?= $(patsubst tests/fuzz/fuzz-%.c,%,$(wildcard tests/fuzz/fuzz-*.c))

fuzz_frames := common/client/link.c common/spec/frame.c
fuzz_keeper := $(addprefix box-exec/keeper/,allocation.c command.c frame-queue.c init-link.c result.c state.c) \
	box-exec/channels.c common/base/file.c common/spec/launch.c $(fuzz_frames)
fuzz_langbot := box-langbot/rpc/framing.c common/base/json-skim.c
fuzz_screen := common/base/screen.c
fuzz_yaml := common/base/yaml.c
fuzz_front-matter := common/skills/front-matter.c common/base/yaml.c common/skills/skill.c common/base/file.c box-skill/document.c
fuzz_edit := $(filter-out %/cmd-edit.c,$(wildcard box-fs/edit/*.c)) box-fs/charset.c box-fs/encoding*.c common/base/typo.c
fuzz_glob := common/base/glob.c
fuzz_ignore := box-fs/search/ignore-rules.c box-fs/search/tracked.c common/spec/git-files.c
fuzz_grep := $(addprefix box-fs/search/,matcher.c literals.c repeats.c scan.c engine-*.c)
fuzz_docker := box-exec/backends/docker/demux.c
fuzz_e2b := box-exec/backends/e2b/connect.c
fuzz_lanes := box-exec/lanes.c
fuzz_kubernetes := $(addprefix box-exec/backends/kubernetes/api/,channels.c kubeconfig.c plugin.c) common/base/yaml.c \
	common/base/fetch.c
fuzz_proxy := box-exec/network/message.c common/settings/hosts.c
fuzz_secrets := $(fuzz_proxy) $(addprefix box-exec/network/secrets/,exchange.c frames.c swap.c)
fuzz_dns := box-exec/network/dns-message.c common/settings/hosts.c
fuzz_hosts := common/settings/hosts.c common/settings/secret-rules.c
fuzz_ports := common/settings/ports.c
fuzz_image-name := common/images/reference.c box-image/tree/path.c
fuzz_manifest := box-image/store/manifest.c common/images/reference.c common/base/json-skim.c
fuzz_checkpoint := box-checkpoint/store/entry.c
fuzz_challenge := box-image/pull/challenge.c
fuzz_rpc-lines := common/serving/rpc-lines.c common/base/json-skim.c
fuzz_rpc-text := box-mcp/rpc/text.c box-mcp/rpc/verbatim.c common/base/json-skim.c
fuzz_sse := box-mcp/remote/sse.c
fuzz_import := box-mcp/import/*.c box-mcp/servers/remote.c common/settings/hosts.c \
	box-mcp/servers/registry.c common/base/json-skim.c common/base/file.c common/settings/setting.c

# Without start-stop-gc the coverage tables would keep every function, and so need all that those call.
define fuzz_rules
$(BUILD)/fuzz-$(1): $(call objects,tests/fuzz/fuzz-$(1).c tests/fuzz/fuzz.c $(fuzz_$(1)) common/base/error.c common/base/json.c \
		common/base/text.c) $(if $(filter proxy secrets,$(1)),$(PARSER_OBJECTS))
	$$(link) -fsanitize=fuzzer -Wl,-z,start-stop-gc -lresolv $$(call libs,libpcre2-8 tre zlib) $$(PARSER_LIBS)

run-fuzz-$(1): $(BUILD)/fuzz-$(1)
	@tests/fuzz/run.sh $$<
endef

$(foreach name,$(FUZZ),$(eval $(call fuzz_rules,$(name))))

$(BUILD)/fuzz-kubernetes: PARSER_LIBS += $(call libs,libcurl)

fuzz-runs: $(addprefix run-fuzz-,$(FUZZ))

fuzz:
	@$(MAKE) --no-print-directory --keep-going BUILD=$(BUILD)/libfuzzer CC=clang SANITIZE=1 STATIC_LIBS=no \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz-runs

.PHONY: fuzz fuzz-runs $(addprefix run-fuzz-,$(FUZZ))
