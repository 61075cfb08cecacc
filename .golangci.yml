version: "2"

run:
  allow-parallel-runners: true
  build-tags:
    - rabbitmq

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - unconvert
    - usetesting
    - wastedassign
  settings:
    staticcheck:
      # ST1005: many error texts are RabbitMQ's, word for word.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022]
    usetesting:
      context-background: false
      context-todo: false
  exclusions:
    paths:
      - node_modules

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
