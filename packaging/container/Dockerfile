# box as the Box Runtime of a LangBot. From the top of the checkout: docker build -f packaging/container/Dockerfile -t box .
ARG BASE=debian:trixie-slim

FROM $BASE AS build
COPY packaging/debian /src/packaging/debian
RUN apt-get update && apt-get build-dep -y --no-install-recommends /src/packaging
COPY . /src
RUN make -C /src deb

FROM $BASE
# A sandbox sees this image's /usr, so these are the agent's programs. LangBot's MCP servers start with npx, uvx or python.
ARG TOOLS="ca-certificates curl git nodejs npm python-is-python3 python3-pip python3-venv"
COPY --from=build /src/build/deb/box_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/box_*.deb tini $TOOLS \
	&& rm -rf /tmp/box_*.deb /var/lib/apt/lists/*
# Debian has no uv. pip puts it in /usr/local, apart from Debian's files.
ARG PYTHON_TOOLS="uv==0.13.15"
RUN if [ -n "$PYTHON_TOOLS" ]; then pip install --break-system-packages --no-cache-dir $PYTHON_TOOLS; fi
EXPOSE 5410
# Keepers outlive the processes that start them, and something must reap them.
ENTRYPOINT ["tini", "--"]
CMD ["box", "langbot", "serve", "--host", "0.0.0.0"]
