# Replaces the langbot_box service of LangBot's docker-compose.yaml; see docs/install.md. Needs Compose 2.24.4.
services:
  langbot_box:
    image: box
    pull_policy: never
    command: [box, langbot, serve, --host, 0.0.0.0]
    # Without the Docker socket.
    volumes: !override
      - ${LANGBOT_BOX_ROOT:-${PWD}/data/box}:${LANGBOT_BOX_ROOT:-${PWD}/data/box}
    environment:
      - LANGBOT_BOX_CONTROL_TOKEN=${LANGBOT_BOX_CONTROL_TOKEN:?set it to the output of openssl rand -hex 32}
      - BOX__LOCAL__HOST_ROOT=${LANGBOT_BOX_ROOT:-${PWD}/data/box}
      - BOX__LOCAL__ALLOWED_MOUNT_ROOTS=${LANGBOT_BOX_ROOT:-${PWD}/data/box}
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:5410/readyz"]
    cap_drop: [ALL]
    cap_add:
      # LangBot's files are root's. A sandbox is not root, and reaches them through id-mapped mounts.
      - SYS_ADMIN
      - SETUID
      - SETGID
      - SETFCAP
      # A sandbox is given its /tmp and $HOME, and what it leaves there must be removed.
      - CHOWN
      - DAC_OVERRIDE
      - FOWNER
    security_opt:
      - no-new-privileges
      # Docker's filter denies pivot_root. Each sandbox has box's own filter.
      - seccomp=unconfined
      # Docker's profile denies mounting.
      - apparmor=unconfined
      # The kernel gives a sandbox no /proc while parts of the container's are covered.
      - systempaths=unconfined
  # From 4.11 on LangBot keeps the skills itself, and asks box to mount them by the path at which it sees them.
  langbot:
    volumes:
      - ${LANGBOT_BOX_ROOT:-${PWD}/data/box}:${LANGBOT_BOX_ROOT:-${PWD}/data/box}
    environment:
      - SKILLS__ROOT=${LANGBOT_BOX_ROOT:-${PWD}/data/box}/skills
