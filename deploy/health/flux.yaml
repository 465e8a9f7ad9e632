# Flux's health checks for claims and sources. Copy them into each Kustomization that holds one, beside `wait: true`.
# The first replaces the check of all its claims, and judges those that are not volprime's by their phase.
spec:
  healthCheckExprs:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      inProgress: has(metadata.deletionTimestamp)
      failed: |
        status.phase == 'Lost' ||
        has(status.conditions) && status.conditions.exists(c, c.type == 'volprime.io/Populated' && has(c.reason) &&
          c.reason in ['Failed', 'HookFailed', 'InvalidSource', 'UnsupportedClass', 'NoSource', 'BoundElsewhere',
            'RevisionNotFound', 'ClaimTooSmall'])
      # With no word from volprime, a volume that Kubernetes chose may be empty. One that the claim named, as after a
      # restore, is taken on trust.
      current: |
        status.phase == 'Bound' && (
          has(status.conditions) && status.conditions.exists(c, c.type == 'volprime.io/Populated')
          ? status.conditions.exists(c, c.type == 'volprime.io/Populated' && c.status == 'True')
          : !(has(spec.dataSourceRef) && has(spec.dataSourceRef.apiGroup) && spec.dataSourceRef.apiGroup == 'volprime.io' &&
              has(metadata.annotations) && 'pv.kubernetes.io/bound-by-controller' in metadata.annotations &&
              !('volprime.io/populated-revision' in metadata.annotations)))
    - apiVersion: volprime.io/v1alpha1
      kind: VolumeSource
      inProgress: &sourceInProgress |
        has(metadata.deletionTimestamp) || (has(spec.cache) || has(spec.refresh)) &&
          !(has(status.conditions) && status.observedGeneration == metadata.generation)
      failed: &sourceFailed |
        (has(spec.cache) || has(spec.refresh)) && status.conditions.exists(c, c.type == 'Ready' && c.reason == 'Failing')
      # The claim that a cache waits for may be in a Kustomization that depends on this one.
      current: &sourceCurrent |
        !has(spec.cache) && !has(spec.refresh) ||
        status.conditions.exists(c, c.type == 'Ready' && (c.status == 'True' || c.reason == 'WaitingForClaim'))
    - {apiVersion: volprime.io/v1alpha1, kind: ClusterVolumeSource, inProgress: *sourceInProgress, failed: *sourceFailed, current: *sourceCurrent}
