# `make image` builds the same files with no container engine.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p staffa -p staffad -p staffa-operator \
 && scripts/image-root /image target/release/staffa target/release/staffad target/release/staffa-operator

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
WORKDIR /data
ENTRYPOINT ["staffa"]
