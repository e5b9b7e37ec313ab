# The demo, for compose.yaml. The build context is the root of the repository.
FROM rust:1.95-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --features http --example demo

FROM debian:bookworm-slim
COPY --from=build /src/target/release/examples/demo /usr/local/bin/demo
USER nobody
EXPOSE 9464
# Every interface of the container, so that Prometheus can reach it from its own.
CMD ["demo", "--listen", "0.0.0.0:9464"]
