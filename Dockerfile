# Any Debian or Ubuntu image with Python 3.11 or later and its venv module.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get -qq update && apt-get -qq install --no-install-recommends tini
# For a build from a mirror, or from a mounted directory of wheels.
ARG PIP_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ONLY_BINARY=:all:
WORKDIR /source
COPY . .
# The pins cover the development tools too, so they only constrain what is installed.
RUN python3 -m venv /tools \
    && /tools/bin/pip install --quiet --constraint requirements.txt hatchling \
    && /tools/bin/hatchling build --target wheel \
    && python3 -m venv --without-pip /opt/tailrace \
    && /tools/bin/pip --python /opt/tailrace/bin/python install --quiet --constraint requirements.txt dist/*.whl \
    && cp /usr/bin/tini-static /opt/tailrace/bin/tini

FROM ${BASE}
COPY --from=build /opt/tailrace /opt/tailrace
COPY etc/tailrace.yaml /etc/tailrace/tailrace.yaml
# Group 0 may write too, for platforms that assign a user id of their own.
RUN groupadd --gid 10001 tailrace \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/tailrace --shell /usr/sbin/nologin tailrace \
    && install -d -o 10001 -g 0 -m 0770 /var/lib/tailrace /var/log/tailrace
ENV PATH=/opt/tailrace/bin:$PATH TAILRACE_CONFIG=/etc/tailrace/tailrace.yaml
USER 10001:10001
VOLUME /var/lib/tailrace
HEALTHCHECK --interval=30s --timeout=15s --start-period=30s CMD ["tailrace", "ping"]
# PID 1 ignores any signal that it has no handler for, as during start-up, and has to reap orphans.
ENTRYPOINT ["tini", "--", "tailrace"]
CMD ["run", "-c", "/etc/tailrace/tailrace.yaml"]
