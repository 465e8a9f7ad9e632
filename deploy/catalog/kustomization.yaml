# The catalog's namespace stands apart, because a kustomization's `namespace` renames every Namespace below it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- catalog.yaml
