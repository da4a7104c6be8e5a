version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    usetesting:
      context-background: false # Clean-ups run after the test's context has ended.
