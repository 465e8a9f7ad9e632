# A Prometheus rule file. No rule depends on the name of the scrape job. docs/metrics.md says how to install it.
groups:
- name: volprime
  rules:
  - alert: VolprimeDown
    expr: absent(volprime_filled_bytes_total)
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: No volprime controller is being scraped, so claims may stay Pending or Terminating.
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeNoLeader
    expr: max by (name) (leader_election_master_status and on (job, instance) volprime_filled_bytes_total) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica holds the Lease {{ $labels.name }}, so nothing is populated or cleaned up.
      description: Read the controller's log.
  - alert: VolprimeCleanupBlocked
    expr: max by (reason) (volprime_oldest_blocked_cleanup_seconds{reason=~"CleanupBlocked|HookFailed|RequestFailed|NewerState"}) > 900
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A cleanup has lasted over 15 minutes, and is at {{ $labels.reason }}.
      description: Find the claim with `kubectl volprime list -A`, then run `kubectl volprime describe`.
  - alert: VolprimeCleanupSlow
    expr: max by (reason) (volprime_oldest_blocked_cleanup_seconds{reason!~"CleanupBlocked|HookFailed|RequestFailed|NewerState"}) > 3600
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: A cleanup has lasted over an hour, and is at {{ $labels.reason }}.
      description: Find the claim with `kubectl volprime list -A`, then run `kubectl volprime describe`.
  - alert: VolprimePopulationFailed
    expr: sum(volprime_claims{step=~"Failed|HookFailed|InvalidSource|UnsupportedClass|ClaimTooSmall|RevisionNotFound"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Claims that will not be filled until somebody mends them: {{ $value }}."
      description: Run `kubectl volprime doctor`.
  - alert: VolprimePopulationStuck
    # The window bridges the moments at Filling of a claim that fails again and again.
    expr: sum(max_over_time(volprime_claims{step=~"WaitingForClass|SourceNotFound|SourceNotPermitted|CacheFailing|PrimeRefused|ProvisioningFailed|WorkerRefused|WorkerBlocked|Retrying|RequestFailed"}[5m])) > 0
    for: 1h
    labels: {severity: warning}
    annotations:
      summary: For an hour, some claim has been unable to go on.
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeRefreshFailed
    expr: sum(increase(volprime_cache_refreshes_total{result="failed"}[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A refresh failed, so new claims may get an old revision.
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeClaimBoundEmpty
    expr: sum(increase(volprime_populations_total{result="bound_elsewhere"}[1h])) > 0
    labels: {severity: warning}
    annotations:
      summary: A claim was bound to a volume that was not filled from its source.
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeSourceIgnored
    expr: max by (cause) (volprime_ignored_source_claims) > 0
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: "Claims that ask for a source and will never get its data, by {{ $labels.cause }}: {{ $value }}."
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeVolumesKept
    expr: max(volprime_unfinished_volumes) > 0
    for: 1h
    labels: {severity: info}
    annotations:
      summary: "Unfinished volumes that were kept, as their storage may be shared: {{ $value }}."
      description: Run `kubectl volprime doctor`.
  - alert: VolprimeAPIErrors
    expr: |
      sum(rate(rest_client_requests_total{code=~"5..|429|<error>"}[10m]) and on (job, instance) volprime_filled_bytes_total)
        / sum(rate(rest_client_requests_total[10m]) and on (job, instance) volprime_filled_bytes_total) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the controller's requests to the API server fail.
      description: Read the controller's log.
