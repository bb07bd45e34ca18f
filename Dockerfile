# Runs under the stock CoreDNS Deployment with only the image changed: see docs/install.md.
# The base needs python3 (3.11 or later) with its venv module, and nothing else.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/corepy
WORKDIR /src
COPY requirements.lock ./
RUN /opt/corepy/bin/pip install --no-compile --no-deps --requirement requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY corepy corepy
COPY plugins plugins
COPY commands commands
COPY corepy_pytest corepy_pytest
RUN /opt/corepy/bin/pip install --no-compile --no-deps . && /opt/corepy/bin/pip check

FROM ${BASE_IMAGE}
COPY --from=build /opt/corepy /opt/corepy
ENV PATH=/opt/corepy/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1

# Deployments that name the program use `coredns` or `/coredns`.
RUN ln -s corepy /opt/corepy/bin/coredns && ln -s /opt/corepy/bin/corepy /coredns

# The root is read-only, so bytecode is made now, also for the standard library: the official base
# ships none. Unchecked hashes keep it valid when a builder resets the files' times.
RUN python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(test|lib2to3)/' \
    /opt/corepy/lib "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# A user other than root keeps NET_BIND_SERVICE across exec only if the program file grants it.
# This is `setcap cap_net_bind_service=+ep` on the interpreter, with no package to install.
RUN python3 -c 'import os, struct, sys; \
revision_2_effective, net_bind_service = 0x02000001, 1 << 10; \
grant = struct.pack("<5I", revision_2_effective, net_bind_service, 0, 0, 0); \
os.setxattr(os.path.realpath(sys.executable), "security.capability", grant)'

WORKDIR /
USER 65532:65532
EXPOSE 53/udp 53/tcp
# No shell in between: corepy is PID 1, gets the signals and keeps the capability.
ENTRYPOINT ["/opt/corepy/bin/corepy"]
