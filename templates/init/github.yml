name: gpu-build

on: [push, pull_request]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04 # No GPU is needed.
    steps:
      - uses: actions/checkout@v7
      # The toolkit and the compiled kernels. Each commit starts from the latest cache.
      - id: cache
        uses: actions/cache/restore@v6
        with:
          path: ~/.cache/gpu-build
          key: gpu-build-${{ runner.os }}-${{ runner.arch }}-${{ github.sha }}-${{ github.run_attempt }}
          restore-keys: gpu-build-${{ runner.os }}-${{ runner.arch }}-
      - name: Install gpu-build
        run: |
          {{install}}
      - name: Check that the prebuilt kernels, if there are any, match the sources
        run: |
          cargo gpu-build prebuild --check --if-set{{package}}
      - name: Install the toolkit that Cargo.toml pins
        run: |
          cargo gpu-build toolkit install
      - name: Build
        env:
          GPU_BUILD_CACHE_SIZE: 1 GB
        run: |
          cargo gpu-build --release{{package}}{{features}} --markdown "$GITHUB_STEP_SUMMARY"
      # `verify` counts every module. If some are for certain GPUs only, move its flags to the build.
      - name: Check that these GPUs will run it
        run: |
          cargo gpu-build verify target/release/{{artifact}} --gpu A100 --gpu H100 --driver 580
      # Add `--deny stack --deny occupancy --deny lost` to `diff` to make it a gate.
      - name: Compare the kernels with the base branch's
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          git fetch --depth=1 origin "$BASE"
          git worktree add --detach "$RUNNER_TEMP/base" "$BASE"
          if cargo gpu-build --release{{package}}{{features}} --manifest-path "$RUNNER_TEMP/base/Cargo.toml" --target-dir target/base --gpu H100; then
            cargo gpu-build diff target/base/release/{{artifact}} target/release/{{artifact}} --markdown "$GITHUB_STEP_SUMMARY"
          else
            echo "The base branch has no kernels that build, so nothing was compared." >> "$GITHUB_STEP_SUMMARY"
          fi
      # Also after a failure, so that the next run starts from the kernels that did compile.
      - if: always() && steps.cache.outputs.cache-hit != 'true'
        uses: actions/cache/save@v6
        with:
          path: ~/.cache/gpu-build
          key: ${{ steps.cache.outputs.cache-primary-key }}
