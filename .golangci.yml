version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions: # a handler that cannot be added fails its channel, and that is logged
        - (*github.com/whorl-engine/whorl/engine.Pipeline).AddFirst
        - (*github.com/whorl-engine/whorl/engine.Pipeline).AddLast
        - (*github.com/whorl-engine/whorl/engine.Pipeline).AddBefore
        - (*github.com/whorl-engine/whorl/engine.Pipeline).AddAfter
        - (*github.com/whorl-engine/whorl/engine.Pipeline).Replace
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
