# Building needs no GPU and no CUDA image. Running needs only the driver: `docker run --gpus all`.
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-pip
RUN {{install}}
WORKDIR /app
COPY . .
# The mount keeps the toolkit and the compiled kernels between builds.
RUN --mount=type=cache,target=/root/.cache/gpu-build \
    cargo gpu-build toolkit install && cargo gpu-build --release{{package}}{{features}}
RUN cargo gpu-build verify target/release/{{artifact}} --gpu A100 --gpu H100 --driver 580

FROM debian:bookworm-slim
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build /app/target/release/{{artifact}} /app/
CMD ["/app/{{artifact}}"]
