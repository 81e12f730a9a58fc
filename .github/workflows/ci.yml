name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The virtual machine, the package and the cross-build all come from Debian's archive.
    # The tests make namespaces, mounts and cgroups.
    container:
      image: debian:bookworm
      options: --privileged --init
    steps:
      # The runner's kernel denies user namespaces to ordinary users, in a privileged container too.
      - run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run
