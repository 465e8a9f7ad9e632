.PHONY: chart-files

chart-files: ## Copy the CRD, roles and admission policies from deploy/ into the Helm chart
	cp deploy/crds/*.yaml deploy/catalog/catalog.yaml deploy/common/{controller-role,user-roles,*-policy,*-policies}.yaml deploy/mutating/mutating-policy.yaml deploy/rbac.yaml deploy/chart/files/
