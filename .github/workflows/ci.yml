name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          # Both are installed, and the last one is the default.
          python-version: |
            3.15
            3.11
          cache: pip
      - uses: actions/cache@v5
        with:
          path: ~/scikit_learn_data
          key: data-${{ hashFiles('skoutlier/datasets/*.py') }}
          restore-keys: data-
      - run: SCIKIT_LEARN_DATA=~/scikit_learn_data bash .ci/run
