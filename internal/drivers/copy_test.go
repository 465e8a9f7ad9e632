package drivers

import (
	"fmt"
	"testing"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWays(t *testing.T) {
	for _, test := range []struct{ provisioner, method, want string }{
		{"csi.example.com", "", "[Clone Snapshot Copy]"},
		{"csi.example.com", " snapshot\n", "[Snapshot Copy]"},
		{"ebs.csi.aws.com", "", "[Snapshot Clone Copy]"},
		{"kubernetes.io/gce-pd", "Copy", "[Copy]"},
		{"disk.csi.azure.com", "", "[Snapshot Copy]"},
		{"disk.csi.azure.com", "Clone", "[Clone Snapshot Copy]"},
		{"rancher.io/local-path", "", "[Copy]"},
		{"csi.example.com", "rsync", "[]"},
	} {
		class := &storagev1.StorageClass{Provisioner: test.provisioner}
		if test.method != "" {
			metav1.SetMetaDataAnnotation(&class.ObjectMeta, MethodAnnotation, test.method)
		}
		if ways, err := Ways(class, class); fmt.Sprint(ways) != test.want || (err != nil) != (ways == nil) {
			t.Errorf("%s with %q: got %v and %v, want %s", test.provisioner, test.method, ways, err, test.want)
		}
	}
}

func TestDependsOnTenant(t *testing.T) {
	for value, depends := range map[string]bool{
		"${pvc.namespace}": true, "${pvc.metadata.namespace}/${pv.metadata.name}": true, "${.PVC.namespace}": true, "{{ .PVC.Namespace }}/x": true,
		"${pvc.annotations['team.example.com/key']}": true, "${.PVC.labels.team}": true,
		"kube-system": false, "${pv.name}": false, "namespace-${pvc.metadata.name}": false,
	} {
		if got := DependsOnTenant(&storagev1.StorageClass{Parameters: map[string]string{"p": value}}); (got == "p") != depends {
			t.Errorf("%s: got %q", value, got)
		}
	}
	if got := DependsOnTenant(&storagev1.StorageClass{Provisioner: "rook-ceph.rbd.csi.ceph.com", Parameters: map[string]string{"encryptionKMSID": "vault"}}); got == "" {
		t.Error("Ceph's key store goes by the namespace, and is not named")
	}
}
