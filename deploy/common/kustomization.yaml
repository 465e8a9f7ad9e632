# What a cluster needs once, whether the controller runs alone or as a sidecar.
# No Namespace belongs here: a driver's kustomization would rename it to the driver's own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- controller-role.yaml
- user-roles.yaml
- admission-policy.yaml
- hook-policy.yaml
- golden-policy.yaml
- catalog-policy.yaml
- claim-policies.yaml
- dropped-source-policies.yaml
configurations:
- worker-image.yaml
