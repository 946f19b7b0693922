# From the repository's root: docker build -f deploy/Dockerfile -t loopcurb .
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
COPY scripts/install_toolchain.sh /tmp/
RUN /tmp/install_toolchain.sh /opt/toolchain
ENV PATH=/opt/toolchain/bin:$PATH
WORKDIR /src
COPY . .
RUN ./run package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/packages \
    apt-get update \
    && apt-get install -y --no-install-recommends /packages/loopcurb_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 -m 0700 /var/lib/loopcurb
COPY deploy/compose/config/loopcurb.yaml /etc/loopcurb/loopcurb.yaml

USER 65532:65532
ENV LOOPCURB_CONFIG=/etc/loopcurb/loopcurb.yaml LOOPCURB_DATA_DIR=/var/lib/loopcurb
VOLUME /var/lib/loopcurb
EXPOSE 8640 8641
ENTRYPOINT ["loopcurb"]
CMD ["serve"]
