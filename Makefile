# Everything is written beneath $(BUILD). `make SANITIZE=1` builds into build/sanitize.
VERSION := $(shell cat VERSION)
BUILD ?= $(if $(SANITIZE),build/sanitize,build)
BIN := $(BUILD)/bin
OBJ := $(BUILD)/obj
PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
CC_FOR_BUILD ?= cc
CFLAGS ?= -O2 -g
# The system's Python, since that is where its packages put pytest.
PYTHON ?= /usr/bin/python3
# Tests mostly wait, so there are more workers than cores.
TEST_JOBS ?= $(shell echo $$(($$(nproc) < 8 ? 2 * $$(nproc) : 16)))

PUBLIC := box box-exec box-fs box-skill box-mcp box-langbot box-image box-checkpoint
HELPERS := box-init box-exec-proxy box-exec-tls box-exec-docker box-skill-archive box-skill-fetch box-mcp-http box-mcp-remote box-exec-e2b \
	box-exec-kubernetes box-unpack

all: $(addprefix $(BIN)/,$(PUBLIC) $(HELPERS))

# Compiling

libs = $(shell $(PKG_CONFIG) --libs $(1))
COMMON_PACKAGES := glib-2.0 jansson yaml-0.1
# Loading these at each start costs a third of a warm command's time, so their archives are linked in where they exist.
# A distribution that wants shared libraries sets STATIC_LIBS=no.
STATIC_LIBS ?= $(if $(filter /%,$(shell $(CC) -print-file-name=libglib-2.0.a)),yes,no)
LIBC_PARTS := -lm -lpthread -ldl -lrt
archive = $(or $(filter /%,$(shell $(CC) -print-file-name=lib$(1:-l%=%).a)),$(1))
archives = $(foreach flag,$(shell $(PKG_CONFIG) --static --libs $(1)),\
	$(if $(filter-out $(LIBC_PARTS),$(filter -l%,$(flag))),$(call archive,$(flag)),$(flag)))
quick_libs = $(call $(if $(filter yes,$(STATIC_LIBS)),archives,libs),$(1))
COMMON_LIBS := $(call quick_libs,$(COMMON_PACKAGES))

BOX_CPPFLAGS := -I. -I$(OBJ) -D_GNU_SOURCE -DBOX_VERSION='"$(VERSION)"' \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_72 -DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_72 \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(COMMON_PACKAGES)))
BOX_CFLAGS := -std=gnu17 -Wall -Wextra -Werror -Wshadow -Wmissing-prototypes -Wformat-security -Wvla \
	-fPIE -fstack-protector-strong -fstack-clash-protection -ffunction-sections -fdata-sections
BOX_LDFLAGS := -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections

ifdef SANITIZE
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
# With gcc's shared runtimes UBSan ignores log_path, which is how the tests hear from a keeper.
SANITIZERS += $(if $(findstring clang,$(shell $(CC) --version)),,-static-libasan -static-libubsan)
# AddressSanitizer cannot be linked statically.
STATIC_SANITIZERS := -fsanitize=undefined -fsanitize-undefined-trap-on-error
else
BOX_CPPFLAGS += -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
endif

# box and box-init are static, and start for every command. Under a hypervisor glibc spends a quarter of a millisecond
# asking the processor about itself, so they use musl where Debian's musl-dev is installed. MUSL= keeps to $(CC)'s own
# C library, as the sanitizer build does, so that both are tested.
ARCH := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
MUSL ?= $(if $(SANITIZE),,$(wildcard /usr/lib/$(ARCH)-linux-musl))
MUSL_CPPFLAGS := $(if $(MUSL),-isystem /usr/include/$(ARCH)-linux-musl)
MUSL_LDFLAGS := $(if $(MUSL),-B$(MUSL) -L$(MUSL))
STATIC_OBJ := $(OBJ)/static$(if $(MUSL),-musl)

objects = $(patsubst %.c,$(OBJ)/%.o,$(wildcard $(1)))
static_objects = $(patsubst %.c,$(STATIC_OBJ)/%.o,$(wildcard $(1)))
compile = $(CC) $(CPPFLAGS) $(BOX_CPPFLAGS) $(BOX_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<
PIE := -pie
link = $(CC) $(PIE) $(CFLAGS) $(SANITIZERS) $(BOX_LDFLAGS) $(LDFLAGS) -o $@ $(filter-out %.a,$^) $(filter %.a,$^) $(COMMON_LIBS)
link_static = $(CC) -static-pie $(MUSL_LDFLAGS) $(CFLAGS) $(BOX_LDFLAGS) $(LDFLAGS) -o $@ $^

$(STATIC_OBJ)/%.o: %.c VERSION
	@mkdir -p $(@D)
	$(compile) $(MUSL_CPPFLAGS) $(STATIC_SANITIZERS)

$(OBJ)/%.o: %.c VERSION
	@mkdir -p $(@D)
	$(compile) $(SANITIZERS)

$(BIN):
	mkdir -p $@

COMMON := $(OBJ)/libcommon.a
$(COMMON): $(call objects,common/*/*.c)
	rm -f $@
	$(AR) rcs $@ $^

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)

# Programs

$(BIN)/box: $(call static_objects,box/*.c common/base/program.c) | $(BIN)
	$(link_static)

LISTENERS := network/listeners.c network/divert.c

# box-exec starts for every command and forks twice, so where it takes the archives it takes glibc's as well.
# A library that has no archive here is still named by a flag.
STATIC_EXEC := $(if $(SANITIZE)$(filter-out $(LIBC_PARTS),$(filter -l%,$(COMMON_LIBS))),,yes)
$(BIN)/box-exec: PIE := $(if $(STATIC_EXEC),-static-pie,-pie)
$(BIN)/box-exec: $(call objects,$(addprefix box-exec/,*.c cli/*.c keeper/*.c confine/*.c limits/*.c limits/disk/*.c \
		backends/*.c backends/*/backend.c backends/native/*.c backends/nsjail/*.c backends/provider/message.c \
		$(LISTENERS) $(if $(STATIC_EXEC),static/*.c))) $(COMMON) | $(BIN)
	$(link)

# A provider's backend.c is its row in box-exec, and the rest of its folder is its helper program.
provider_objects = $(filter-out %/backend.o,$(call objects,$(patsubst %,box-exec/backends/%/*.c,$(1) provider)))

$(BIN)/box-exec-docker: $(call provider_objects,docker) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl libarchive)

# Both ends of the connection to a remote sandbox have these.
REMOTE_STREAMS := box-exec/lanes.c box-exec/file-record.c
REMOTE := $(call provider_objects,remote) $(call objects,$(REMOTE_STREAMS))

$(BIN)/box-exec-e2b: $(call provider_objects,e2b) $(REMOTE) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl)

$(BIN)/box-exec-kubernetes: $(call provider_objects,kubernetes kubernetes/api) $(REMOTE) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl libarchive) -lwslay

# llhttp is a library from Debian 13 on. Before that, node-llhttp holds its C files. Ubuntu 22.04 has only its
# forerunner, which LLHTTP=none picks.
LLHTTP_SOURCES := $(wildcard /usr/share/llhttp/*.c)
LLHTTP ?= $(shell $(PKG_CONFIG) --exists libllhttp && echo library || echo $(if $(LLHTTP_SOURCES),sources,none))
PARSER_FLAGS_sources := -isystem /usr/share/include/llhttp
PARSER_FLAGS_none := -DBOX_WITHOUT_LLHTTP
PARSER_LIBS_library := -lllhttp
PARSER_LIBS_none := -lhttp_parser
PARSER_LIBS := $(PARSER_LIBS_$(LLHTTP))
PARSER_OBJECTS := $(if $(filter sources,$(LLHTTP)),$(LLHTTP_SOURCES:/usr/share/%.c=$(OBJ)/%.o))
BOX_CPPFLAGS += $(PARSER_FLAGS_$(LLHTTP))

$(OBJ)/llhttp/%.o: /usr/share/llhttp/%.c
	@mkdir -p $(@D)
	$(compile) -w $(SANITIZERS)

GATEWAY := $(filter-out %/no-secrets.o,$(call objects,box-exec/network/*.c)) $(PARSER_OBJECTS) $(COMMON)

$(BIN)/box-exec-proxy: $(GATEWAY) $(OBJ)/box-exec/network/no-secrets.o | $(BIN)
	$(link) $(call libs,libseccomp) $(PARSER_LIBS)

$(BIN)/box-exec-tls: $(GATEWAY) $(call objects,box-exec/network/secrets/*.c) | $(BIN)
	$(link) $(call libs,libseccomp gnutls zlib) $(PARSER_LIBS)

$(BIN)/box-fs: $(call objects,box-fs/*.c box-fs/edit/*.c box-fs/search/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libpcre2-8 tre)

$(BIN)/box-skill: $(call objects,box-skill/*.c $(patsubst %,box-skill/%/*.c,cli environment install langbot)) \
		$(COMMON) | $(BIN)
	$(link)

$(BIN)/box-skill-archive: $(call objects,box-skill/archive/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libarchive)

$(BIN)/box-unpack: $(call objects,box-unpack/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libarchive libseccomp nettle)

$(BIN)/box-image: $(call objects,box-image/*.c box-image/*/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl libarchive nettle)

$(BIN)/box-checkpoint: $(call objects,box-checkpoint/*.c box-checkpoint/*/*.c) $(COMMON) | $(BIN)
	$(link) $(call quick_libs,nettle zlib)

$(BIN)/box-skill-fetch: $(call objects,box-skill/fetch/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl)

MCP_OBJECTS := $(call objects,$(patsubst %,box-mcp/%/*.c,serve client supervisor servers rpc))

$(BIN)/box-mcp: $(call objects,box-mcp/main.c $(patsubst %,box-mcp/%/*.c,cli import wrap)) $(MCP_OBJECTS) $(COMMON) | $(BIN)
	$(link)

# Debian's wslay has no pkg-config file.
HTTP_LIBS = $(call libs,libmicrohttpd) -lwslay

$(BIN)/box-mcp-http: $(call objects,box-mcp/serve/http/*.c) $(MCP_OBJECTS) $(COMMON) | $(BIN)
	$(link) $(HTTP_LIBS)

$(BIN)/box-mcp-remote: $(call objects,box-mcp/remote/*.c box-mcp/rpc/*.c) $(COMMON) | $(BIN)
	$(link) $(call libs,libcurl)

$(BIN)/box-langbot: $(call objects,box-langbot/*.c box-langbot/*/*.c) $(COMMON) | $(BIN)
	$(link) $(HTTP_LIBS)

# A sandbox started by root runs it under another user id, whatever the builder's umask.
# It is sent to each remote sandbox, and its debugging information would be most of it. A package that strips its
# programs itself sets INIT_LDFLAGS to nothing.
INIT_LDFLAGS ?= -Wl,--strip-debug
$(BIN)/box-init: BOX_LDFLAGS += $(INIT_LDFLAGS)
$(BIN)/box-init: $(call static_objects,box-exec/init/*.c $(addprefix box-exec/,$(LISTENERS)) box-exec/channels.c box-exec/tag.c \
		box-exec/init/remote/*.c $(REMOTE_STREAMS) common/spec/frame.c) | $(BIN)
	$(link_static)
	chmod 755 $@

# Compiling the seccomp filter takes longer than starting a sandbox, so it is done here.
$(OBJ)/compile-filter: box-exec/confine/seccomp/compile-filter.c box-exec/confine/seccomp/allowed.h
	@mkdir -p $(@D)
	$(CC_FOR_BUILD) -I. -D_GNU_SOURCE $(BOX_CFLAGS) -O1 -o $@ $< -lseccomp

$(OBJ)/filter.inc: $(OBJ)/compile-filter
	$< $(ARCH) >$@

$(STATIC_OBJ)/box-exec/init/confine.o: $(OBJ)/filter.inc

# A script's bytes, as the elements of a C array.
embed = od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

SKILL_SCRIPTS := $(patsubst %,$(OBJ)/%.inc,common/skills/python-env.sh \
	$(addprefix box-skill/environment/,hook.py imports.py probe.sh))

$(SKILL_SCRIPTS): $(OBJ)/%.inc: %
	@mkdir -p $(@D)
	$(embed)

$(call objects,common/skills/environment.c box-skill/environment/*.c): $(SKILL_SCRIPTS)

$(OBJ)/sitecustomize.inc: box-langbot/sitecustomize.py
	@mkdir -p $(@D)
	$(embed)

$(OBJ)/box-langbot/cli/cmd-run.o: $(OBJ)/sitecustomize.inc

# Checking

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test-*.c))

# A test of code outside common/ names the objects it needs in a rule of its own.
$(UNIT_TESTS): $(BUILD)/unit/%: $(OBJ)/tests/unit/%.o $(COMMON)
	@mkdir -p $(@D)
	$(link) $(PARSER_LIBS) $(call libs,zlib nettle) $(HTTP_LIBS)

$(BUILD)/unit/test-challenge: $(OBJ)/box-image/pull/challenge.o
$(BUILD)/unit/test-checkpoint: $(call objects,box-checkpoint/store/entry.c box-checkpoint/store/hash.c)
$(BUILD)/unit/test-connect: $(OBJ)/box-exec/backends/e2b/connect.o
$(BUILD)/unit/test-demux: $(OBJ)/box-exec/backends/docker/demux.o
$(BUILD)/unit/test-framing: $(OBJ)/box-langbot/rpc/framing.o
$(BUILD)/unit/test-kubernetes: $(call objects,$(addprefix box-exec/backends/kubernetes/api/,channels.c kubeconfig.c plugin.c))
$(BUILD)/unit/test-kubernetes: HTTP_LIBS += $(call libs,libcurl)
$(BUILD)/unit/test-lifetime: $(OBJ)/box-exec/backends/e2b/lifetime.o
$(BUILD)/unit/test-mirror: $(OBJ)/box-exec/backends/docker/copy.o
$(BUILD)/unit/test-proxy-message: $(OBJ)/box-exec/network/message.o $(PARSER_OBJECTS)
$(BUILD)/unit/test-remote: $(REMOTE)
$(BUILD)/unit/test-secrets: $(PARSER_OBJECTS) $(call objects,$(addprefix box-exec/network/,message.c \
	secrets/exchange.c secrets/frames.c secrets/swap.c))

$(BUILD)/unit/test-front-matter: $(OBJ)/box-skill/document.o

unit-tests: $(UNIT_TESTS)

# TESTS holds more arguments for pytest: make test TESTS='tests/box-exec/test_exec.py -k timeout'
test: all unit-tests
	BOX_BUILD=$(BUILD) $(PYTHON) -m pytest -q -n $(TEST_JOBS) $(TESTS)

# Real LangBots and their SDKs. The first run installs them, outside the tree.
interop: all
	BOX_BUILD=$(BUILD) $(PYTHON) -m pytest -q $(or $(TESTS),tests/interop)

# The behavioural tests on the backends that need a peer: make conformance BACKENDS=docker TESTS='-k timeout'
BACKENDS ?= docker,nsjail,e2b
BACKEND_TESTS := $(wildcard tests/box*/test_*.py tests/box-exec/backends/test_*.py)
# The emulated cluster bears one test at a time. BOX_TEST_CLUSTER names one that is running already.
WITH_CLUSTER = $(if $(findstring kubernetes,$(BACKENDS)),$(if $(BOX_TEST_CLUSTER),,tests/vm/cluster))

conformance: all
	BOX_BUILD=$(BUILD) BOX_BACKENDS=$(BACKENDS) $(WITH_CLUSTER) $(PYTHON) -m pytest -q \
		-n $(if $(findstring kubernetes,$(BACKENDS)),1,$(TEST_JOBS)) $(BACKEND_TESTS) $(TESTS)

KUBERNETES_TESTS = $(addprefix tests/box-exec/backends/test_,$(addsuffix .py,$(1)))

# All that needs no node.
test-kubernetes-api: all
	BOX_BUILD=$(BUILD) BOX_TEST_PATIENCE=120 $(PYTHON) -m pytest -q -n 2 $(call KUBERNETES_TESTS,kubernetes_api pod_manifest)

test-kubernetes-short: test-kubernetes-api
	BOX_BUILD=$(BUILD) tests/vm/cluster $(PYTHON) -m pytest -q -k 'one_confined_pod or not_the_clusters_network' \
		$(call KUBERNETES_TESTS,kubernetes kubernetes_network)

# The limits are tested in every scenario of tests/vm/scenarios, and the isolation, which takes minutes, in these.
VM_ISOLATION ?= root delegated login undelegated

test-vm: test-vm-limits test-vm-quota

test-vm-limits: all
	BOX_BUILD=$(BUILD) tests/vm/run
	BOX_BUILD=$(BUILD) tests/vm/run $(addprefix -s ,$(VM_ISOLATION)) tests/box-exec/test_isolation.py

# The tests that need project quotas. Only their files are named, since collecting is slow under emulation.
test-vm-quota: all
	BOX_BUILD=$(BUILD) tests/vm/run -s quota -- $$(grep -rl --include='test_*.py' 'mark\.quotas' tests | sort) $(TESTS)

# The docker backend's tests on Podman, with cgroup v2 and swap.
test-vm-podman: all
	BOX_BUILD=$(BUILD) tests/vm/run -s podman --seconds 21600 -- $(BACKEND_TESTS) $(TESTS)

test-vm-podman-short: all
	BOX_BUILD=$(BUILD) BOX_TEST_PROGRAMS= tests/vm/run -s podman -- tests/box-exec/backends/test_containers.py -k 'not swapped'

include tests/fuzz/fuzz.mk

soak: all
	BOX_BUILD=$(BUILD) PYTHONPATH=tests/support $(PYTHON) tests/soak/soak.py

demo: all
	examples/demo/run.sh $(BIN)/box $(BUILD)/demo

# BENCH picks areas: make bench BENCH=exec
BENCH ?= $(patsubst tests/bench/bench_%.py,%,$(wildcard tests/bench/bench_*.py))

bench: all
	@status=0; for area in $(BENCH); do \
		BOX_BUILD=$(BUILD) PYTHONPATH=tests/support $(PYTHON) tests/bench/bench_$$area.py || status=1; \
	done; exit $$status

sources = $(sort $(shell find $(wildcard box box-* common examples packaging python tests) -name '$(1)'))
SHELL_SCRIPTS = bootstrap .ci/run tests/vm/scenarios $(call sources,*.sh)
TYPED_PYTHON = $(filter-out tests/%,$(call sources,*.py))
MAN_PAGES := $(wildcard man/*.[1-8])
TIDY := $(addprefix tidy/,$(call sources,*.c))
LINTERS := lint-format lint-shell lint-python lint-man

# One file's clang-tidy alone: make tidy/common/base/file.c
lint:
	@$(MAKE) --no-print-directory --keep-going --output-sync -j$$(nproc) $(LINTERS) $(TIDY)

lint-format:
	@clang-format --dry-run --Werror $(call sources,*.[ch])

lint-shell:
	shellcheck $(SHELL_SCRIPTS)

# The adapters are checked against the frameworks that their tests use.
FRAMEWORKS_PYTHON = PYTHONPATH=tests/support $(PYTHON) -c 'import peers; print(peers.agent_frameworks())'

lint-python:
	ruff check --no-cache . tests/vm/run tests/vm/cluster
	ruff format --no-cache --check . tests/vm/run tests/vm/cluster
	python=$$($(FRAMEWORKS_PYTHON)) && mypy --cache-dir $(BUILD)/mypy --python-executable "$$python" $(TYPED_PYTHON)

# Which pages are installed here says nothing about ours.
lint-man:
	! mandoc -Tlint $(MAN_PAGES) | grep -v 'referenced manual not found'

# Without carets, clang does not count aloud the warnings that it hid in system headers.
$(TIDY): tidy/%: % $(OBJ)/filter.inc $(SKILL_SCRIPTS) $(OBJ)/sitecustomize.inc
	@clang-tidy --quiet $< -- -std=gnu17 -fno-caret-diagnostics $(CPPFLAGS) $(BOX_CPPFLAGS) -U_FORTIFY_SOURCE

include packaging/rules.mk

clean:
	rm -rf $(BUILD)

.PHONY: all unit-tests test interop conformance test-kubernetes-api test-kubernetes-short test-vm test-vm-limits test-vm-quota test-vm-podman test-vm-podman-short soak demo bench lint $(LINTERS) $(TIDY) clean
.DELETE_ON_ERROR:
