# For an overlay of deploy/ that sets `namespace`, which would give both Namespaces one name. Apply ../catalog apart.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    $patch: delete
    apiVersion: v1
    kind: Namespace
    metadata: {name: volprime-catalog}
