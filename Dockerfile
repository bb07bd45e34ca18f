# Runs under the stock CoreDNS Deployment with only the image changed: see docs/image.md.
# The base needs python3 (3.11 or later) with its venv module, and nothing else.
ARG BASE_IMAGE=python:3.14-slim

FROM ${BASE_IMAGE} AS dependencies
ENV PATH=/opt/corepy/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
ARG PIP_INDEX_URL
COPY requirements.lock /opt/corepy/
# The root is read-only, so bytecode is made now, also for the standard library: the official base
# ships none. Unchecked hashes keep it valid when a builder resets the files' times.
RUN python3 -m venv /opt/corepy \
 && /opt/corepy/bin/pip install --no-compile --no-deps --requirement /opt/corepy/requirements.lock \
 && python3 -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -x '/(test|lib2to3)/' \
    /opt/corepy/lib "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# The launcher's interpreter. This is `setcap cap_net_bind_service=+p` on a copy, with no package to
# install. The copy lies beside the original, where it finds its library.
RUN python3 -c 'import os, shutil, struct, sys; \
real = os.path.realpath(sys.executable); copy = shutil.copy(real, real + "-bind"); \
revision_2, net_bind_service = 0x02000000, 1 << 10; \
os.setxattr(copy, "security.capability", struct.pack("<5I", revision_2, net_bind_service, 0, 0, 0)); \
os.mkdir("/opt/corepy/libexec"); os.symlink(copy, "/opt/corepy/libexec/python")'

FROM dependencies AS wheel
ARG PIP_INDEX_URL
COPY . /src
RUN pip wheel --no-deps --wheel-dir /wheel /src

FROM dependencies
ARG PIP_INDEX_URL
COPY --from=wheel /wheel /opt/corepy/wheel
# Deployments that name the program use `coredns` or `/coredns`.
RUN cd /opt/corepy && pip install --no-compile --no-deps wheel/*.whl && pip check \
 && python3 -m compileall -q --invalidation-mode unchecked-hash lib/*/site-packages/corepy* \
 && mv bin/corepy libexec/ \
 && { echo '#!/opt/corepy/libexec/python -IS'; cat lib/*/site-packages/corepy_commands/deploy/launcher.py; } > bin/corepy \
 && chmod 755 bin/corepy && ln -s corepy bin/coredns && ln -s /opt/corepy/bin/corepy /coredns

ENV PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
WORKDIR /
USER 65532:65532
EXPOSE 53/udp 53/tcp
# No shell in between: corepy is PID 1, and gets the signals.
ENTRYPOINT ["/opt/corepy/bin/corepy"]
