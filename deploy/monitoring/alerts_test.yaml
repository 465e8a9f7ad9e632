# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: the controller goes away
  interval: 1m
  input_series:
  - {series: 'volprime_filled_bytes_total{job="v", instance="a"}', values: 0x10 stale}
  alert_rule_test:
  - {alertname: VolprimeDown, eval_time: 5m}
  - {alertname: VolprimeDown, eval_time: 15m}
  - alertname: VolprimeDown
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: "No volprime controller is being scraped, so claims may stay Pending or Terminating."
        description: Run `kubectl volprime doctor`.
- name: a standby and another program's Lease are no alarm
  interval: 1m
  input_series:
  - {series: 'volprime_filled_bytes_total{job="v", instance="a"}', values: 0x120}
  - {series: 'volprime_filled_bytes_total{job="v", instance="b"}', values: 0x120}
  - {series: 'leader_election_master_status{job="v", instance="a", name="volprime-io"}', values: 1x20 0x20}
  - {series: 'leader_election_master_status{job="v", instance="b", name="volprime-io"}', values: 0x40}
  - {series: 'leader_election_master_status{job="other", instance="c", name="other"}', values: 0x40}
  alert_rule_test:
  - {alertname: VolprimeNoLeader, eval_time: 15m}
  - {alertname: VolprimeNoLeader, eval_time: 23m}
  - alertname: VolprimeNoLeader
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: critical, name: volprime-io}
      exp_annotations:
        summary: "No replica holds the Lease volprime-io, so nothing is populated or cleaned up."
        description: Read the controller's log.
- name: a finalizer alarms sooner than a gate
  interval: 1m
  input_series:
  - {series: 'volprime_oldest_blocked_cleanup_seconds{reason="CleanupBlocked"}', values: 0+60x30}
  - {series: 'volprime_oldest_blocked_cleanup_seconds{reason="WaitingForGate"}', values: 0+60x30}
  alert_rule_test:
  - {alertname: VolprimeCleanupBlocked, eval_time: 14m}
  - alertname: VolprimeCleanupBlocked
    eval_time: 20m
    exp_alerts:
    - exp_labels: {severity: warning, reason: CleanupBlocked}
      exp_annotations:
        summary: "A cleanup has lasted over 15 minutes, and is at CleanupBlocked."
        description: Find the claim with `kubectl volprime list -A`, then run `kubectl volprime describe`.
- name: a gate stays shut
  interval: 1m
  input_series:
  - {series: 'volprime_oldest_blocked_cleanup_seconds{reason="CleanupBlocked"}', values: 0+60x70}
  - {series: 'volprime_oldest_blocked_cleanup_seconds{reason="WaitingForGate"}', values: 0+60x70}
  alert_rule_test:
  - {alertname: VolprimeCleanupSlow, eval_time: 50m}
  - alertname: VolprimeCleanupSlow
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning, reason: WaitingForGate}
      exp_annotations:
        summary: "A cleanup has lasted over an hour, and is at WaitingForGate."
        description: Find the claim with `kubectl volprime list -A`, then run `kubectl volprime describe`.
- name: populations give up
  interval: 1m
  input_series:
  - {series: 'volprime_claims{step="Failed"}', values: 2x20 0x20}
  - {series: 'volprime_claims{step="Filling"}', values: 5x40}
  alert_rule_test:
  - {alertname: VolprimePopulationFailed, eval_time: 10m}
  - {alertname: VolprimePopulationFailed, eval_time: 30m}
  - alertname: VolprimePopulationFailed
    eval_time: 18m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "Claims that will not be filled until somebody mends them: 2."
        description: Run `kubectl volprime doctor`.
- name: a claim fails again and again
  interval: 1m
  input_series:
  - {series: 'volprime_claims{step="Retrying"}', values: 1x30 0 1x40 0x30}
  - {series: 'volprime_claims{step="WaitingForConsumer"}', values: 3x110}
  alert_rule_test:
  - {alertname: VolprimePopulationStuck, eval_time: 50m}
  - {alertname: VolprimePopulationStuck, eval_time: 90m}
  - alertname: VolprimePopulationStuck
    eval_time: 65m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "For an hour, some claim has been unable to go on."
        description: Run `kubectl volprime doctor`.
- name: a claim comes up empty
  interval: 1m
  input_series:
  - {series: 'volprime_populations_total{result="bound_elsewhere"}', values: 0x10 1x90}
  - {series: 'volprime_populations_total{result="populated"}', values: 0+1x100}
  alert_rule_test:
  - {alertname: VolprimeClaimBoundEmpty, eval_time: 8m}
  - {alertname: VolprimeClaimBoundEmpty, eval_time: 80m}
  - alertname: VolprimeClaimBoundEmpty
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "A claim was bound to a volume that was not filled from its source."
        description: Run `kubectl volprime doctor`.
- name: two sidecars count the same claims, whose source was dropped
  interval: 1m
  input_series:
  - {series: 'volprime_ignored_source_claims{cause="dropped_data_source", instance="a"}', values: 0x10 2x20 0x10}
  - {series: 'volprime_ignored_source_claims{cause="dropped_data_source", instance="b"}', values: 0x10 2x20 0x10}
  - {series: 'volprime_ignored_source_claims{cause="unknown_kind", instance="a"}', values: 0x42}
  alert_rule_test:
  - {alertname: VolprimeSourceIgnored, eval_time: 8m}
  - {alertname: VolprimeSourceIgnored, eval_time: 40m}
  - alertname: VolprimeSourceIgnored
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning, cause: dropped_data_source}
      exp_annotations:
        summary: "Claims that ask for a source and will never get its data, by dropped_data_source: 2."
        description: Run `kubectl volprime doctor`.
- name: a volume is kept, and removed two hours later
  interval: 1m
  input_series:
  - {series: 'volprime_unfinished_volumes{instance="a"}', values: 1x120 0x10}
  alert_rule_test:
  - {alertname: VolprimeVolumesKept, eval_time: 30m}
  - {alertname: VolprimeVolumesKept, eval_time: 125m}
  - alertname: VolprimeVolumesKept
    eval_time: 70m
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations:
        summary: "Unfinished volumes that were kept, as their storage may be shared: 1."
        description: Run `kubectl volprime doctor`.
- name: conflicts and another program's errors do not count
  interval: 1m
  input_series:
  - {series: 'volprime_filled_bytes_total{job="v", instance="a"}', values: 0x120}
  - {series: 'rest_client_requests_total{job="v", instance="a", code="200"}', values: 0+60x70}
  - {series: 'rest_client_requests_total{job="v", instance="a", code="409"}', values: 0+60x70}
  - {series: 'rest_client_requests_total{job="v", instance="a", code="503"}', values: 0x30 0+60x40}
  - {series: 'rest_client_requests_total{job="other", instance="a", code="500"}', values: 0+600x70}
  alert_rule_test:
  - {alertname: VolprimeAPIErrors, eval_time: 25m}
  - alertname: VolprimeAPIErrors
    eval_time: 60m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "Over a tenth of the controller's requests to the API server fail."
        description: Read the controller's log.
- name: a refresh fails, among others that succeed
  interval: 1m
  input_series:
  - {series: 'volprime_cache_refreshes_total{result="unchanged"}', values: 0+1x100}
  - {series: 'volprime_cache_refreshes_total{result="failed"}', values: 0x10 1x90}
  alert_rule_test:
  - {alertname: VolprimeRefreshFailed, eval_time: 9m}
  - {alertname: VolprimeRefreshFailed, eval_time: 90m}
  - alertname: VolprimeRefreshFailed
    eval_time: 15m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: "A refresh failed, so new claims may get an old revision."
        description: Run `kubectl volprime doctor`.
