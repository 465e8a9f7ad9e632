# Without client-side apply, nothing shows what a dropped source named. These policies then go by the field alone.
# The mutating policy sees the source before it is dropped, and takes their place.
#
# A claim that names a source in another namespace means to have data, whoever is to bring it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-dropped-namespaces
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
    objectSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
      - {key: volprime.io/claim-uid, operator: DoesNotExist}
      - {key: velero.io/restore-name, operator: DoesNotExist}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
  matchConditions:
  - name: has-no-source
    expression: "!has(object.spec.dataSource) && !has(object.spec.dataSourceRef) && object.spec.?volumeName.orValue('') == ''"
  - name: was-not-applied-client-side
    expression: >-
      !dyn(object).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"dataSource')
  variables:
  # The fields that a request set are noted before any is dropped.
  - name: written
    expression: dyn(object).metadata.?managedFields.orValue([]).map(m, m.?fieldsV1[?'f:spec'].orValue({}))
  validations:
  - expression: "!variables.written.exists(f, f[?'f:dataSourceRef'][?'f:namespace'].hasValue())"
    message: >-
      Kubernetes drops a dataSourceRef that has a namespace while the feature gate CrossNamespaceVolumeDataSource is off,
      so the volume would be empty. Leave that field out, and name a VolumeSource beside the claim or a ClusterVolumeSource. Or turn the gate on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-dropped-namespaces
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-dropped-namespaces
  validationActions: [Deny]
---
# Charts write `dataSource: {}`, which looks the same as one that was dropped. So this acts only in a namespace that has a source.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-dropped-sources
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: volprime.io/v1alpha1, kind: VolumeSource}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
    objectSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
      - {key: volprime.io/claim-uid, operator: DoesNotExist}
      - {key: velero.io/restore-name, operator: DoesNotExist}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
  matchConditions:
  - name: has-no-source
    expression: "!has(object.spec.dataSource) && !has(object.spec.dataSourceRef) && object.spec.?volumeName.orValue('') == ''"
  - name: was-not-applied-client-side
    expression: >-
      !dyn(object).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"dataSource')
  variables:
  # The fields that a request set are noted before any is dropped.
  - name: written
    expression: dyn(object).metadata.?managedFields.orValue([]).map(m, m.?fieldsV1[?'f:spec'].orValue({}))
  validations:
  - expression: "!variables.written.exists(f, 'f:dataSource' in f && !('f:dataSourceRef' in f))"
    message: >-
      Kubernetes drops a dataSource that is no claim or snapshot, so the volume would be empty.
      For a VolumeSource or ClusterVolumeSource, write dataSourceRef in its place.
      If the volume is meant to be empty, leave dataSource out, or label the claim or its namespace volprime.io/check-source=false
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-dropped-sources
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-dropped-sources
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
# The same, in a namespace that an entry of the catalog serves.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-dropped-entries
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: volprime.io/v1alpha1, kind: ClusterVolumeSource}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
    objectSelector:
      matchExpressions:
      - {key: volprime.io/check-source, operator: NotIn, values: ["false"]}
      - {key: volprime.io/claim-uid, operator: DoesNotExist}
      - {key: velero.io/restore-name, operator: DoesNotExist}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [CREATE]}
  matchConditions:
  - name: has-no-source
    expression: "!has(object.spec.dataSource) && !has(object.spec.dataSourceRef) && object.spec.?volumeName.orValue('') == ''"
  - name: was-not-applied-client-side
    expression: >-
      !dyn(object).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('').contains('"dataSource')
  variables:
  # The fields that a request set are noted before any is dropped.
  - name: written
    expression: dyn(object).metadata.?managedFields.orValue([]).map(m, m.?fieldsV1[?'f:spec'].orValue({}))
  - name: labels
    expression: dyn(namespaceObject).metadata.?labels.orValue({})
  - name: selector
    expression: dyn(params).spec.namespaceSelector
  - name: served
    expression: >-
      variables.selector.?matchLabels.orValue({}).all(key, key in variables.labels && variables.labels[key] == variables.selector.matchLabels[key]) &&
      variables.selector.?matchExpressions.orValue([]).all(e,
      e.operator == (e.key in variables.labels ? 'Exists' : 'DoesNotExist') ||
      e.operator == (e.key in variables.labels && variables.labels[e.key] in e.?values.orValue([]) ? 'In' : 'NotIn'))
  validations:
  - expression: "!(variables.written.exists(f, 'f:dataSource' in f && !('f:dataSourceRef' in f)) && variables.served)"
    message: >-
      Kubernetes drops a dataSource that is no claim or snapshot, so the volume would be empty.
      For a VolumeSource or ClusterVolumeSource, write dataSourceRef in its place.
      If the volume is meant to be empty, leave dataSource out, or label the claim or its namespace volprime.io/check-source=false
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-dropped-entries
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-dropped-entries
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
