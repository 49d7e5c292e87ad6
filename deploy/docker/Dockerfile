# From the repository's root:
#   docker build -f deploy/docker/Dockerfile -t hyperspan .
#   docker build -f deploy/docker/Dockerfile -t hyperspan:cuda --build-arg DEVICE=cuda .
# CUDA's libraries come with the runtime, and NVIDIA's container toolkit adds the driver.
ARG DEVICE=cpu

FROM rust:1-bookworm AS build
ARG DEVICE
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends cmake python3-pip \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN make install PREFIX=/opt/hyperspan DEVICE="$DEVICE"

FROM debian:bookworm-slim
ARG DEVICE
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/hyperspan /usr/local
ENV HYPERSPAN__MODEL__DEVICE=$DEVICE \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
WORKDIR /etc/hyperspan
ENTRYPOINT ["hyperspan"]
CMD ["run"]
