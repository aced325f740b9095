# "compiled" builds from source. "prebuilt" takes a static `triage` and `ca-certificates.crt`
# from the build context, as `make image` does on Linux.
ARG BINARY=compiled

FROM docker.io/library/rust:1.95-bookworm AS compiled
WORKDIR /source
COPY . .
RUN target="$(rustc --print host-tuple)" \
 && RUSTFLAGS='-C target-feature=+crt-static' cargo build --release --locked --target "$target" --bin triage \
 && mkdir /out \
 && cp "target/$target/release/triage" /etc/ssl/certs/ca-certificates.crt /out/

FROM scratch AS prebuilt
COPY triage ca-certificates.crt /out/

FROM ${BINARY} AS binary

FROM scratch
LABEL org.opencontainers.image.title="triage-operator" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=binary /out/ca-certificates.crt /etc/ssl/certs/
COPY --from=binary /out/triage /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/triage"]
