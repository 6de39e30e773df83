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
    - cargo gpu-build --release{{package}}{{features}} --markdown gpu-build.md
    - cargo gpu-build verify target/release/{{artifact}} --gpu A100 --gpu H100 --driver 580
    # Add `--deny stack --deny occupancy --deny lost` to `diff` to make it a gate.
    - |
      if [ -n "$CI_MERGE_REQUEST_DIFF_BASE_SHA" ]; then
        git fetch --depth=1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
        git worktree add --force --detach /tmp/base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
        if cargo gpu-build --release{{package}}{{features}} --manifest-path /tmp/base/Cargo.toml --target-dir target/base --gpu H100; then
          cargo gpu-build diff target/base/release/{{artifact}} target/release/{{artifact}} --markdown gpu-build.md
        fi
      fi
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_OPEN_MERGE_REQUESTS == null
  artifacts:
    # The report matters most when a check has failed.
    when: always
    paths: [gpu-build.md, target/release/{{artifact}}]
