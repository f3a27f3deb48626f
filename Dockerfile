FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# Postgres is a container of its own, so the embedded one is left out.
RUN cargo build --release --locked -p stridegate-server --no-default-features \
    && cargo build --release --locked -p stridegate

FROM debian:bookworm-slim
# The id of `postgres` in its own image, so that both can read the secrets' volume.
RUN useradd --system --uid 999 --no-create-home stridegate \
    && install -d -o stridegate -m 0700 /data /secrets
COPY --from=build /source/target/release/stridegate-server /source/target/release/stridegate /usr/local/bin/
USER 999
ENV STRIDEGATE_DATA_DIR=/data
EXPOSE 50051 8443
ENTRYPOINT ["stridegate-server"]
CMD ["serve"]
