# Installing and packaging. The programs find one another by relative paths, so only PREFIX can move.

# SOURCE:TARGET, the target beneath PREFIX. @PREFIX@ in a source is filled in.
DATA := packaging/completion/box.bash:share/bash-completion/completions/box \
	packaging/completion/_box:share/zsh/site-functions/_box \
	packaging/completion/box.fish:share/fish/vendor_completions.d/box.fish \
	packaging/box-langbot@.service.in:lib/systemd/system/box-langbot@.service \
	packaging/apparmor.in:share/box/apparmor/box \
	$(foreach page,$(MAN_PAGES),$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page)))
# Only bash expands the ~ of PREFIX=~/.local. From another shell, it would name a directory here.
INSTALLED = $(if $(filter-out /%,$(firstword $(PREFIX))),$(error PREFIX must be an absolute path, not $(PREFIX)),\
	"$(DESTDIR)$(PREFIX)")

install: all
	install -D -m 755 -t $(INSTALLED)/bin $(addprefix $(BIN)/,$(PUBLIC))
	install -D -m 755 -t $(INSTALLED)/libexec/box $(addprefix $(BIN)/,$(HELPERS))
	@for pair in $(DATA); do \
		install -D -m 644 "$${pair%:*}" $(INSTALLED)/"$${pair#*:}" && \
		sed -i 's|@PREFIX@|$(subst &,\&,$(PREFIX))|' $(INSTALLED)/"$${pair#*:}" || exit; \
	done

uninstall:
	rm -f $(addprefix $(INSTALLED)/,$(PUBLIC:%=bin/%) $(HELPERS:%=libexec/box/%))
	@for pair in $(DATA); do rm -f $(INSTALLED)/"$${pair#*:}" || exit; done
	@for own in libexec/box share/box/apparmor share/box; do \
		[ ! -d $(INSTALLED)/$$own ] || rmdir --ignore-fail-on-non-empty $(INSTALLED)/$$own || exit; \
	done

# The last commit, not the working tree.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=box-$(VERSION)/ -o $(BUILD)/box-$(VERSION).tar.gz HEAD

deb:
	packaging/build-deb.sh $(BUILD)/deb

# The build backend, in packaging/wheel, runs `make install` with FOR_WHEEL and a BIN of its own.
wheel: all
	rm -f $(BUILD)/*.whl
	+BUILD=$(BUILD) $(PYTHON) -B packaging/wheel/box_build.py $(BUILD)

ifdef FOR_WHEEL
# The carried libraries lie among the programs, which no sandbox may change. Unlike RUNPATH, RPATH also finds what a
# library needs, and comes before LD_LIBRARY_PATH. A static program that has either crashes.
CARRIED = $$ORIGIN/$(if $(filter $(@F),$(PUBLIC)),../libexec/box/)lib
SEARCH_CARRIED = -Wl,--disable-new-dtags,-rpath,'$(CARRIED)'
# The backend finds the licences of the code that is linked in by the lists named *.inputs.
WHEEL_LDFLAGS = -s -Wl,--dependency-file=$@.inputs
link += $(WHEEL_LDFLAGS) $(if $(filter -pie,$(PIE)),$(SEARCH_CARRIED))
link_static += $(WHEEL_LDFLAGS)

install: $(BIN)/parser.inputs
$(BIN)/parser.inputs: | $(BIN)
	echo $(if $(PARSER_OBJECTS),$(LLHTTP_SOURCES)) >$@
endif

test-package: deb wheel
	lintian --fail-on error,warning $(BUILD)/deb/*.changes
	BOX_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/packaging $(TESTS)

portable:
	$(MAKE) BUILD=$(BUILD)/clang CC=clang all
	+packaging/cross-arm64.sh $(BUILD)/arm64

.PHONY: install uninstall dist deb wheel test-package portable
