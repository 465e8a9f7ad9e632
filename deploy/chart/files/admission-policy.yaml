# Hooks, a secretRef, another claim and pod settings each give a source's author what a pod of their own would.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-volumesources
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [volprime.io]
      apiVersions: ["*"]
      resources: [volumesources]
      operations: [CREATE, UPDATE]
  matchConditions:
  # Labels, finalizers and owners stay open to all, the garbage collector among them.
  - name: spec-is-written
    expression: oldObject == null || object.spec != oldObject.spec
  variables:
  - name: hooks
    expression: has(object.spec.hooks) && size(object.spec.hooks) > 0
  # It names no kind of source, so a new kind is guarded too. A new field of another type is refused until it is listed.
  - name: secretRef
    expression: >-
      object.spec.items.exists(i, dyn(i).exists(kind,
      !(kind in ['path', 'unpack', 'member', 'inline']) && dyn(i)[kind].exists(field, field.matches('(?i)secret'))))
  - name: claim
    expression: object.spec.items.exists(i, has(i.persistentVolumeClaim))
  - name: pod
    expression: has(object.spec.pod) && size(dyn(object.spec.pod)) > 0
  validations:
  - expression: >-
      !(variables.hooks || variables.secretRef || variables.claim || variables.pod) ||
      authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
    reason: Forbidden
    messageExpression: >-
      'writing a VolumeSource with ' + (variables.hooks ? 'hooks' : variables.secretRef ? 'a secretRef' :
      variables.claim ? 'a persistentVolumeClaim item' : 'pod settings') +
      ' needs the right to create pods in namespace ' + request.namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-volumesources
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-volumesources
  validationActions: [Deny]
