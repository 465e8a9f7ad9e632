{{- /* files/ has copies from the kustomize base, which `make chart-files` renews. */ -}}
{{- if .Values.crds.install }}
{{- range list "volumesources" "clustervolumesources" }}
{{- $crd := $.Files.Get (printf "files/volprime.io_%s.yaml" .) | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- $catalog := .Values.catalogNamespace | default "volprime-catalog" }}
{{- if ne (toString .Values.createCatalogNamespace) "false" }}
{{- $namespace := .Files.Get "files/catalog.yaml" | fromYaml }}
{{- $_ := set $namespace.metadata "name" $catalog }}
{{- $_ := set $namespace.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $namespace }}
{{- end }}
---
{{ .Files.Get "files/catalog-policy.yaml" | replace "volprime-catalog" $catalog }}
{{- range list "controller-role" "user-roles" "admission-policy" "hook-policy" "golden-policy" "claim-policies" "rbac" }}
---
{{ $.Files.Get (printf "files/%s.yaml" .) | replace "volprime-system" (quote $.Release.Namespace) }}
{{- end }}
