# These policies refuse a claim that asks volprime for data and would not get it. docs/install.md lists what they refuse.
# None looks at an update of a claim, and an error in any lets the request pass: other people's claims must not depend on us.
#
# The API server drops a wrong source before a policy sees it. This one acts where something else shows that it was ours.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-claims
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
  - name: names-no-volume
    expression: object.spec.?volumeName.orValue('') == ''
  variables:
  # The fields that a request set are noted before any is dropped.
  - name: written
    expression: dyn(object).metadata.?managedFields.orValue([]).map(m, m.?fieldsV1[?'f:spec'].orValue({}))
  - name: sourceless
    expression: "!has(object.spec.dataSource) && !has(object.spec.dataSourceRef)"
  - name: applied
    expression: dyn(object).metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')
  # The mutating policy gives it to our claims alone.
  - name: ourSelector
    expression: object.spec.?selector.?matchExpressions.orValue([]).exists(e, e.key == 'volprime.io/no-existing-volume')
  validations:
  - expression: object.spec.?dataSourceRef.?apiGroup.orValue('') != 'volprime.io' || object.spec.dataSourceRef.kind in ['VolumeSource', 'ClusterVolumeSource']
    messageExpression: >-
      'the API group volprime.io has no kind ' + object.spec.dataSourceRef.kind + ', so the claim would never be filled. Write kind: VolumeSource or ClusterVolumeSource'
  - expression: >-
      !(variables.sourceless && variables.written.exists(f, f[?'f:dataSourceRef'][?'f:namespace'].hasValue()) &&
      (variables.ourSelector || variables.applied.contains('"dataSourceRef":{"apiGroup":"volprime.io"')))
    message: >-
      Kubernetes drops a dataSourceRef that has a namespace while the feature gate CrossNamespaceVolumeDataSource is off,
      so the volume would be empty. Leave that field out, and name a VolumeSource beside the claim or a ClusterVolumeSource. Or turn the gate on
  - expression: >-
      !(variables.sourceless && variables.written.exists(f, 'f:dataSource' in f && !('f:dataSourceRef' in f)) &&
      variables.applied.matches('"dataSource":[{]("apiGroup":"volprime[.]io[/"]|"kind":"(Cluster)?VolumeSource")'))
    message: >-
      Kubernetes drops a VolumeSource or ClusterVolumeSource from dataSource, so the volume would be empty.
      Write dataSourceRef in its place, with apiGroup: volprime.io and the same kind and name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-claims
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-claims
  validationActions: [Deny]
---
# The same mistakes in a StatefulSet's claim templates and in ephemeral volumes, where nothing has been dropped yet.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-claim-templates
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
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets, deployments, replicasets, daemonsets], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  variables:
  # The specs of the claim templates, first in the new object and then in the old one.
  - name: specs
    expression: >-
      [dyn(object), dyn(oldObject)].map(o, o == null ? [] : (
      o.spec.?volumeClaimTemplates.orValue([]) +
      o.spec.?jobTemplate.?spec.orValue(o.spec).?template.?spec.orValue(o.spec).?volumes.orValue([])
      .filter(v, v.?ephemeral.?volumeClaimTemplate.hasValue()).map(v, v.ephemeral.volumeClaimTemplate)
      ).map(t, t.?spec.orValue({})))
  # What is there already never blocks an update.
  - name: added
    expression: >-
      variables.specs[0].filter(s, s.?volumeName.orValue('') == '' &&
      !variables.specs[1].exists(old, old.?dataSource == s.?dataSource && old.?dataSourceRef == s.?dataSourceRef))
  validations:
  - expression: >-
      !variables.added.exists(s, !has(s.dataSourceRef) && has(s.dataSource) &&
      (s.dataSource.?apiGroup.orValue('') == 'volprime.io' ||
      s.dataSource.?apiGroup.orValue('') == '' && s.dataSource.?kind.orValue('') in ['VolumeSource', 'ClusterVolumeSource']))
    message: >-
      a claim template has a VolumeSource or ClusterVolumeSource in dataSource, which Kubernetes drops, so its volumes would be empty.
      Write dataSourceRef in its place, with apiGroup: volprime.io and the same kind and name
  - expression: >-
      !variables.added.exists(s, s.?dataSourceRef.?apiGroup.orValue('') == 'volprime.io' &&
      !(s.dataSourceRef.?kind.orValue('') in ['VolumeSource', 'ClusterVolumeSource']))
    message: >-
      a claim template names a kind that the API group volprime.io does not have, so its claims would never be filled. Write kind: VolumeSource or ClusterVolumeSource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-claim-templates
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-claim-templates
  validationActions: [Deny]
---
# No policy can see a feature gate, so a template gets a warning. Without the gate, each of its claims is then refused.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-claim-namespaces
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
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [replicationcontrollers], operations: [CREATE, UPDATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets, deployments, replicasets, daemonsets], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  variables:
  # The specs of the claim templates, first in the new object and then in the old one.
  - name: specs
    expression: >-
      [dyn(object), dyn(oldObject)].map(o, o == null ? [] : (
      o.spec.?volumeClaimTemplates.orValue([]) +
      o.spec.?jobTemplate.?spec.orValue(o.spec).?template.?spec.orValue(o.spec).?volumes.orValue([])
      .filter(v, v.?ephemeral.?volumeClaimTemplate.hasValue()).map(v, v.ephemeral.volumeClaimTemplate)
      ).map(t, t.?spec.orValue({})))
  # What is there already never blocks an update.
  - name: added
    expression: >-
      variables.specs[0].filter(s, s.?volumeName.orValue('') == '' &&
      !variables.specs[1].exists(old, old.?dataSource == s.?dataSource && old.?dataSourceRef == s.?dataSourceRef))
  validations:
  - expression: >-
      !variables.added.exists(s, s.?dataSourceRef.?apiGroup.orValue('') == 'volprime.io' && s.dataSourceRef.?namespace.orValue('') != '')
    message: >-
      a claim template has dataSourceRef.namespace. Its claims will be refused unless the feature gate CrossNamespaceVolumeDataSource is on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-claim-namespaces
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-claim-namespaces
  validationActions: [Warn]
---
# This one is evaluated once for each StorageClass, so it leaves pods out. An ephemeral volume's claim is checked when it is made.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-claim-classes
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: storage.k8s.io/v1, kind: StorageClass}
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
    - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE]}
  matchConditions:
  # No CSI driver's name has a slash. Kubernetes' own provisioners are migrated to CSI, or refuse a source.
  # nfs-subdir is often given a bare name.
  - name: provisioner-ignores-sources
    expression: >-
      params.provisioner == 'kubernetes.io/no-provisioner' ||
      params.provisioner.contains('/') && params.provisioner != 'volprime.io/delegate' && !params.provisioner.startsWith('kubernetes.io/') ||
      !params.provisioner.contains('.') && params.?parameters[?'archiveOnDelete'].hasValue()
  variables:
  - name: isClaim
    expression: request.resource.resource == 'persistentvolumeclaims'
  - name: static
    expression: params.provisioner == 'kubernetes.io/no-provisioner'
  # A claim has been given the default class by now, but a template has not.
  - name: implied
    expression: >-
      !variables.isClaim && ['storageclass.kubernetes.io/is-default-class', 'storageclass.beta.kubernetes.io/is-default-class'].exists(key,
      dyn(params).metadata.?annotations[?key].orValue('') == 'true') ? params.metadata.name : ''
  validations:
  # With a selector, a claim takes only a volume that was meant for it.
  - expression: >-
      !(variables.isClaim ? [dyn(object)] : dyn(object).spec.?volumeClaimTemplates.orValue([])).exists(c,
      c.spec.?dataSourceRef.?apiGroup.orValue('') == 'volprime.io' && c.spec.?volumeName.orValue('') == '' &&
      !(variables.static && has(c.spec.selector)) &&
      c.?metadata.?annotations[?'volume.beta.kubernetes.io/storage-class'].orValue(c.spec.?storageClassName.orValue(variables.implied)) == params.metadata.name)
    messageExpression: >-
      variables.static ?
      'StorageClass ' + params.metadata.name + ' makes no volumes, so the claim would be bound to one that was not filled. ' +
      'Use a class that provisions volumes, or name the volume that you mean in volumeName' :
      'the provisioner of StorageClass ' + params.metadata.name + ', ' + params.provisioner + ', ignores dataSourceRef, so the volume would be empty. ' +
      'Use a delegate class, such as volprime-local-path from deploy/delegate/local-path.yaml: ' +
      'its provisioner is volprime.io/delegate, and its parameter storageClassName is ' + params.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-claim-classes
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-claim-classes
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
