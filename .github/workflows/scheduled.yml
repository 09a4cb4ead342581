# What takes too long for each push, and what a new release of a dependency can fail.
name: Scheduled

on:
  schedule:
    - cron: '17 3 * * *'
  workflow_dispatch:

permissions:
  contents: read

jobs:
  run:
    name: ${{ matrix.command }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        command:
          - npm run test:full
          - npm run test:matrix
          - npm run faults -- --long --minutes 120
          - npm run simulate
          - npm run ticks
          - npm run mutation
          - INSTALL_FROM_GIT=1 npm test -- test/package
    env:
      # Ubuntu's own Chromium is a snap, so the page tests use the runner's Chrome.
      CHROMIUM_PATH: /usr/bin/google-chrome
    steps:
      - uses: actions/checkout@v4
        with:
          # Earlier releases are built from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
          cache-dependency-path: '**/package-lock.json'
      # The runner already has conda, Java and Maven.
      - run: sudo apt-get update -qq && sudo apt-get install -qq redis-server haproxy nutcracker pgbouncer
      - run: ${{ matrix.command }}
