gpu-build:
  image: rust:1-bookworm # No GPU is needed.
  variables:
    # GitLab caches only paths inside the project.
    GPU_BUILD_HOME: $CI_PROJECT_DIR/.gpu-build
    GPU_BUILD_CACHE_SIZE: 1 GB
  cache:
    key: gpu-build
    paths: [.gpu-build]
    when: always
  before_script:
    - apt-get update && apt-get install -y --no-install-recommends python3-pip
    - |
      {{install}}
    - cargo gpu-build toolkit install
  script:
    - cargo gpu-build prebuild --check --if-set{{package}}
    - cargo gpu-build --release{{package}} --markdown gpu-build.md
    - cargo gpu-build verify target/release/{{artifact}} --gpu A100 --gpu H100 --driver 580
  artifacts:
    paths: [gpu-build.md, target/release/{{artifact}}]
