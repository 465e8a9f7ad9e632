apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- catalog
- common
- rbac.yaml
- deployment.yaml
