# An entry of the catalog runs pods in the catalog namespace, with its Secrets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: volprime-clustervolumesources
  labels:
    app.kubernetes.io/name: volprime
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [volprime.io]
      apiVersions: ["*"]
      resources: [clustervolumesources]
      operations: [CREATE, UPDATE]
  matchConditions:
  # Labels, finalizers and owners stay open to all, the garbage collector among them.
  - name: spec-is-written
    expression: oldObject == null || object.spec != oldObject.spec
  validations:
  - expression: authorizer.group('').resource('pods').namespace('volprime-catalog').check('create').allowed()
    reason: Forbidden
    message: writing a ClusterVolumeSource needs the right to create pods in namespace volprime-catalog
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: volprime-clustervolumesources
  labels:
    app.kubernetes.io/name: volprime
spec:
  policyName: volprime-clustervolumesources
  validationActions: [Deny]
