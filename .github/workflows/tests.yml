name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04 # No GPU is needed.
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - name: Install micromamba, from the runner's conda
        run: |
          "$CONDA/bin/conda" create --quiet --yes --override-channels -c conda-forge -p "$RUNNER_TEMP/micromamba" micromamba
          echo "$RUNNER_TEMP/micromamba/bin" >> "$GITHUB_PATH"
      - run: .ci/run

  # The tests that .ci/windows runs under Wine, here with Microsoft's own compiler.
  windows:
    runs-on: windows-2022
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - run: cargo run --locked -- toolkit install 13.0
      - run: cargo test --locked --lib
      - run: cargo test --locked --test windows
