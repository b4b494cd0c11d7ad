# GitHub's runner image with runnergate in it. From the repository's root:
#
#   docker build -f packaging/kubernetes/Dockerfile --build-arg RUNNER_IMAGE=... -t IMAGE .
#
# RUNNER_IMAGE is the image in the chart's own values, or yours that is made from it.
ARG RUNNER_IMAGE

# It is Ubuntu, whose libraries are not Debian's, so the package is built in the same image.
FROM ${RUNNER_IMAGE} AS build
USER root
COPY . /source
RUN /source/packaging/build-deb

FROM ${RUNNER_IMAGE}
USER root
COPY --from=build /source/build/deb/runnergate_*.deb /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/runnergate_*.deb \
    && rm -rf /tmp/runnergate_*.deb /var/lib/apt/lists/*
USER runner
