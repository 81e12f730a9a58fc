#include "common/toolchains/table.h"

#include "common/base/file.h"
#include "common/settings/setting.h"
#include "common/spec/mount.h"

#define INSTALLED "bin sbin lib lib64 libexec include share "
#define JVM "boot jmods jre release conf/security conf/logging conf/logging.properties "
#define CONDA "condabin ssl compiler_compat x86_64-conda-linux-gnu aarch64-conda-linux-gnu "
#define CREDENTIALS "installs/*/*/.condarc installs/*/*/pip.conf installs/*/*/etc/npmrc installs/*/*/conf/settings.xml"

const char box_installed_parts[] = INSTALLED JVM CONDA "pyvenv.cfg";
const char box_pyenv_parts[] = "bin libexec shims versions version plugins pyenv.d";

/* The first row that fits is taken. */
const struct box_toolchain box_toolchains[] = {
	/* Rust. Cargo gets a home of its own, which it can write. */
	{ "RUSTUP_HOME", "~/.rustup", .program = "rustup", .parts = "toolchains update-hashes" },
	{ "CARGO_HOME", "~/.cargo", .parts = "bin" },
	/* Go, and what `go install` has built. */
	{ .marker = "pkg/tool", .parts = "bin pkg src lib api misc go.env VERSION" },
	{ "GOPATH", "~/go", .parts = "bin" },
	/* Python */
	{ "PYENV_ROOT", "~/.pyenv", "libexec/pyenv", .parts = box_pyenv_parts,
	  .secrets = "versions/*/.condarc versions/*/pip.conf versions/*/envs/*/pip.conf", .has_pythons = true },
	{ "UV_PYTHON_INSTALL_DIR", "%/uv/python", .program = "uv", .parts = ".", .secrets = "*/pip.conf",
	  .has_pythons = true },
	{ "UV_TOOL_DIR", .roots = "%/uv/tools" },
	{ "PIPX_HOME", .roots = "%/pipx ~/.local/pipx" },
	{ .marker = "pyvenv.cfg" },
	{ "MAMBA_ROOT_PREFIX", "~/miniconda3 ~/anaconda3 ~/miniforge3 ~/micromamba ~/.conda/envs /opt/conda",
	  "conda-meta", .has_pythons = true },
	/* Node */
	{ "NVM_DIR", .roots = "~/.nvm ~/.config/nvm" },
	{ "VOLTA_HOME", "~/.volta", .parts = "bin tools layout.v3 layout.v4",
	  .secrets = "tools/image/node/*/etc/npmrc" },
	/* Several languages */
	{ "SDKMAN_DIR", .roots = "~/.sdkman" },
	{ "MISE_DATA_DIR", "%/mise", .program = "mise", .parts = "installs shims plugins",
	  .secrets = CREDENTIALS " installs/maven/*/*/conf/settings.xml", .has_pythons = true },
	{ "ASDF_DATA_DIR", "~/.asdf", .parts = "bin lib libexec shims installs plugins version.txt",
	  .secrets = CREDENTIALS, .has_pythons = true },
	{ "HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew ~/.linuxbrew", "Cellar",
	  .parts = INSTALLED "opt Cellar Homebrew/bin Homebrew/Library/Homebrew etc/ca-certificates "
			     "etc/openssl@3/cert.pem",
	  .secrets = "Cellar/maven/*/libexec/conf/settings.xml", .has_pythons = true },
	/* A JDK, and anything else that was unpacked for all users. */
	{ .marker = "bin/javac" },
	{ .roots = "/opt" },
	{ 0 },
};

bool box_toolchain_is_manager(const char *name)
{
	return g_strv_contains((const char *[]){ "uv", "uvx", "mise", "asdf", "micromamba", "rustup", NULL }, name);
}

bool box_toolchain_is_shared(const char *prefix)
{
	g_autofree char *real = box_resolve_existing(prefix), *parent = g_path_get_dirname(real);
	g_autofree char *given_home = box_absolute_path(g_get_home_dir(), "/");
	g_autofree char *home = box_resolve_existing(given_home);

	return box_path_beneath(home, real) || g_str_equal(parent, "/home") || g_str_equal(real, "/root") ||
	       g_str_has_suffix(prefix, "/.local") || g_str_has_suffix(real, "/.local") ||
	       g_str_has_suffix(prefix, "/.config");
}
