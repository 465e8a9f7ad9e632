# Every claim of a cached source is a copy of its golden volume, so nothing may write to that once it is filled.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-golden-volumes
  labels:
    app.kubernetes.io/name: volprime
spec:
  # Other people's pods must not depend on us.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  validations:
  - expression: >-
      !object.spec.?volumes.orValue([]).exists(v, has(v.persistentVolumeClaim) &&
      v.persistentVolumeClaim.claimName.startsWith('volprime-golden-') && !v.persistentVolumeClaim.?readOnly.orValue(false))
    reason: Forbidden
    message: >-
      a claim named volprime-golden-... is the cache of a source, of which other claims get copies.
      To look at it, set readOnly: true beside claimName. To work on its data, create a claim that names the source
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-golden-volumes
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-golden-volumes
  validationActions: [Deny]
