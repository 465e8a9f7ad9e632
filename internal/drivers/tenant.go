package drivers

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
)

// namespaceTemplate matches ${pvc.namespace}, ${pvc.metadata.namespace}, ${.PVC.namespace} and {{ .PVC.Namespace }}.
var namespaceTemplate = regexp.MustCompile(`(?is)\$\{[^{}]*pvc\.(?:metadata\.)?namespace|\{\{[^{}]*\.(?:Get)?Namespace\b`)

// DependsOnTenant names a parameter by which class gives each namespace, or each claim's
// labels and annotations, keys or a folder of their own. It returns "" if there is none.
func DependsOnTenant(class *storagev1.StorageClass) string {
	for _, key := range slices.Sorted(maps.Keys(class.Parameters)) {
		value := class.Parameters[key]
		labels, annotations := TemplateKeys(&storagev1.StorageClass{Parameters: map[string]string{key: value}})
		// ceph-csi takes the claim's namespace for the tenant in its key store.
		keyStore := key == "encryptionKMSID" && strings.HasSuffix(class.Provisioner, ".csi.ceph.com")
		if namespaceTemplate.MatchString(value) || len(labels)+len(annotations) > 0 || keyStore {
			return key
		}
	}
	return ""
}
