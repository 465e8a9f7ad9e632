version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-equal
        - name: unreachable-code
        - name: use-any
        - name: var-declaration
    # Who may import whom. In a lax list the longest match wins, so each rule denies the whole module and then
    # allows its own few packages.
    depguard:
      rules:
        product:
          list-mode: lax
          files: ["!$test", "!**/test/**"]
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: the core stands on client-go}
            - {pkg: github.com/volprime/volprime/test, desc: only tests use test/}
        library:
          list-mode: lax
          files: ["**/cleanup/**", "**/populator/**", "**/internal/state/**", "**/internal/lifecycle/**", "**/internal/engine/**", "**/internal/drivers/**", "**/internal/mirror/**", "!$test", "!**/examples/**", "!**/test/**"]
          deny:
            - {pkg: github.com/spf13/cobra, desc: importing the library must not compile cobra}
            - {pkg: k8s.io/component-base/logs, desc: it brings cobra}
            - {pkg: k8s.io/component-base/cli, desc: it brings cobra}
            - {pkg: github.com/aws, desc: importing the library must not compile a cloud SDK}
            - {pkg: github.com/Azure, desc: importing the library must not compile a cloud SDK}
            - {pkg: cloud.google.com, desc: importing the library must not compile a cloud SDK}
        gateway:
          list-mode: lax
          files: ["${config-path}/cleanup/**", "${config-path}/populator/*.go", "${config-path}/internal/**", "!$test"]
          deny: [{pkg: sigs.k8s.io/gateway-api, desc: "only machinery, whose API has its types, may compile gateway-api"}]
        cleanup:
          list-mode: lax
          files: ["${config-path}/cleanup/*.go", "!$test"]
          deny: [{pkg: github.com/volprime/volprime, desc: cleanup knows nothing of populating}]
        statefulset:
          list-mode: lax
          files: ["${config-path}/cleanup/statefulset/**", "!$test"]
          allow: [github.com/volprime/volprime/cleanup, github.com/volprime/volprime/internal/leader, github.com/volprime/volprime/internal/mirror]
          deny: [{pkg: github.com/volprime/volprime, desc: "statefulset imports only cleanup, leader and mirror"}]
        state:
          list-mode: lax
          files: ["${config-path}/internal/state/**", "!$test"]
          allow: [github.com/volprime/volprime/cleanup]
          deny:
            - {pkg: github.com/volprime/volprime, desc: state imports only cleanup}
            - {pkg: k8s.io/client-go, desc: state has no client}
        lifecycle:
          list-mode: lax
          files: ["${config-path}/internal/lifecycle/**", "!$test"]
          allow:
            - github.com/volprime/volprime/cleanup
            - github.com/volprime/volprime/internal/capacity
            - github.com/volprime/volprime/internal/drivers
            - github.com/volprime/volprime/internal/lifecycle
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/state
          deny:
            - {pkg: github.com/volprime/volprime, desc: "lifecycle imports only capacity, cleanup, drivers, report and state"}
            - {pkg: k8s.io/client-go, desc: decisions are pure and have no client}
            - {pkg: k8s.io/utils/clock, desc: the time enters through the snapshot}
        engine:
          list-mode: lax
          files: ["${config-path}/internal/engine/**", "!$test"]
          allow:
            - github.com/volprime/volprime/cleanup
            - github.com/volprime/volprime/internal/engine
            - github.com/volprime/volprime/internal/leader
            - github.com/volprime/volprime/internal/lifecycle
            - github.com/volprime/volprime/internal/mirror
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/state
          deny:
            - {pkg: github.com/volprime/volprime, desc: "the engine imports only cleanup, leader, lifecycle, mirror, report and state"}
            - {pkg: k8s.io/client-go/rest, desc: the engine is handed its clients}
        view:
          list-mode: lax
          files: ["${config-path}/internal/engine/view/**", "!$test"]
          deny: [{pkg: k8s.io/client-go, desc: the view does no I/O}]
        populator:
          list-mode: lax
          files: ["${config-path}/populator/*.go", "!$test"]
          allow:
            - github.com/volprime/volprime/cleanup
            - github.com/volprime/volprime/internal/csiname
            - github.com/volprime/volprime/internal/engine
            - github.com/volprime/volprime/internal/leader
            - github.com/volprime/volprime/internal/lifecycle
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/state
            - github.com/volprime/volprime/populator/internal
          deny: [{pkg: github.com/volprime/volprime, desc: "populator imports only cleanup, csiname, engine, leader, lifecycle, report and state"}]
        adapters:
          list-mode: lax
          files: ["${config-path}/populator/machinery/**", "${config-path}/populator/populatortest/**", "!$test"]
          allow: [github.com/volprime/volprime/populator, github.com/volprime/volprime/cleanup]
          deny: [{pkg: github.com/volprime/volprime, desc: adapters stand on the public library alone}]
        api:
          list-mode: lax
          files: ["${config-path}/api/**", "!$test"]
          deny:
            - {pkg: github.com/volprime/volprime, desc: the types import only apimachinery and core types}
            - {pkg: k8s.io/client-go, desc: the types import only apimachinery and core types}
        volumesource:
          list-mode: lax
          files: ["${config-path}/internal/volumesource/**", "!$test"]
          allow:
            - github.com/volprime/volprime/api
            - github.com/volprime/volprime/cleanup
            - github.com/volprime/volprime/internal/engine
            - github.com/volprime/volprime/internal/lifecycle
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/state
            - github.com/volprime/volprime/populator
          deny: [{pkg: github.com/volprime/volprime, desc: "the ready-made populator stands on the library, and knows neither the worker nor the cache's controller"}]
        report:
          list-mode: strict
          files: ["${config-path}/internal/report/**", "!$test"]
          allow: [$gostd]
        fill:
          list-mode: lax
          files: ["${config-path}/internal/fill/**", "!$test"]
          allow:
            - github.com/volprime/volprime/api
            - github.com/volprime/volprime/internal/capacity
            - github.com/volprime/volprime/internal/fill
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/transfer
          deny:
            - {pkg: github.com/volprime/volprime, desc: "the worker imports only api, capacity, report and transfer"}
            - {pkg: k8s.io/client-go, desc: the worker never talks to the API server}
        writing:
          list-mode: lax
          files: ["${config-path}/internal/fill/{failure,survey,tally,target,unpack,vmdisk}/**", "!$test"]
          deny: [{pkg: github.com/volprime/volprime/internal/fill/source, desc: what decodes and writes knows nothing of where data comes from}]
        plugin:
          list-mode: lax
          files: ["${config-path}/internal/plugin/**", "!$test"]
          allow:
            - github.com/volprime/volprime/api
            - github.com/volprime/volprime/cleanup
            - github.com/volprime/volprime/internal/capacity
            - github.com/volprime/volprime/internal/drivers
            - github.com/volprime/volprime/internal/fill/progress
            - github.com/volprime/volprime/internal/fill/source/glob
            - github.com/volprime/volprime/internal/transfer
            - github.com/volprime/volprime/internal/lifecycle
            - github.com/volprime/volprime/internal/emptyclaim
            - github.com/volprime/volprime/internal/plugin
            - github.com/volprime/volprime/internal/report
            - github.com/volprime/volprime/internal/state
          deny: [{pkg: github.com/volprime/volprime, desc: "the plugin imports neither the engine nor the worker's sources, which bring the clouds' libraries"}]
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          deny: [{pkg: github.com/volprime/volprime/internal, desc: examples use public packages only}]
  exclusions:
    rules:
      # A Close that can lose data is never deferred bare, and the others have nothing to report.
      - linters: [errcheck]
        source: 'defer .*\.Close\(\)'
      # Methods that satisfy an interface are documented there.
      - linters: [revive]
        path: ^(internal|test)/
        text: exported method

formatters:
  enable: [gofmt]
