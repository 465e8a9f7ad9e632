# Argo CD's health checks for claims and sources, as a patch for its ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --type merge --patch-file deploy/health/argocd.yaml
# The first replaces the check of every claim, and judges those that are not volprime's as the built-in one does.
data:
  resource.customizations.health.PersistentVolumeClaim: |
    local needsPerson = {
      Failed = true, HookFailed = true, InvalidSource = true, UnsupportedClass = true, NoSource = true, BoundElsewhere = true,
      RevisionNotFound = true, ClaimTooSmall = true,
    }
    local byPhase = {Pending = "Progressing", Bound = "Healthy", Lost = "Degraded"}

    local status = obj.status or {}
    local health = {status = byPhase[status.phase or "Pending"] or "Unknown"}
    local populated
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "volprime.io/Populated" then
        populated = condition
      end
    end

    if populated then
      health.message = (populated.reason or "") .. ": " .. (populated.message or "")
      if needsPerson[populated.reason or ""] then
        health.status = "Degraded"
      elseif health.status == "Healthy" and populated.status ~= "True" then
        health.status = "Progressing"
      end
    elseif health.status == "Healthy" and (obj.spec.dataSourceRef or {}).apiGroup == "volprime.io" then
      -- A volume that Kubernetes chose may be empty. One that the claim named, as after a restore, is taken on trust.
      local annotations = obj.metadata.annotations or {}
      if annotations["pv.kubernetes.io/bound-by-controller"] and not annotations["volprime.io/populated-revision"] then
        health = {status = "Progressing", message = "volprime has not confirmed that the volume was filled"}
      end
    end
    return health
  resource.customizations.health.volprime.io_VolumeSource: &source |
    if obj.spec.cache == nil and obj.spec.refresh == nil then
      return {status = "Healthy"}
    end
    local status = obj.status or {}
    local health = {status = "Progressing", message = "volprime has said nothing of this spec yet"}
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Ready" and status.observedGeneration == obj.metadata.generation then
        health.message = condition.reason .. ": " .. (condition.message or "")
        -- The claim that a cache waits for may be in a later wave.
        if condition.status == "True" or condition.reason == "WaitingForClaim" then
          health.status = "Healthy"
        elseif condition.reason == "Failing" then
          health.status = "Degraded"
        end
      end
    end
    return health
  resource.customizations.health.volprime.io_ClusterVolumeSource: *source
