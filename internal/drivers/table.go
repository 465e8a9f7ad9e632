package drivers

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/volprime/volprime/internal/state"
)

// A driver is one row of the table.
type driver struct {
	// names are its provisioner names, the in-tree one that migrates to it among them. A leading * stands for any prefix.
	names []string
	// judge is nil for a driver that gives each volume new storage, whatever the parameters.
	judge func(*storagev1.StorageClass) finding
	// location returns the name of a volume's folder, share or disk. It is nil where a PV does not tell.
	location func(*corev1.PersistentVolume) string
	// copying is nil where that is not known, so that every way is tried and its result checked.
	copying *copying
}

// table lists the drivers whose source was read. Each comment names the repository on GitHub and the file.
var table = []driver{
	// kubernetes-sigs/aws-ebs-csi-driver, pkg/driver/controller.go
	{names: []string{"ebs.csi.aws.com", "kubernetes.io/aws-ebs"}, copying: restores},
	// kubernetes-sigs/gcp-compute-persistent-disk-csi-driver, pkg/gce-pd-csi-driver/controller.go
	{names: []string{"pd.csi.storage.gke.io", "kubernetes.io/gce-pd"}, copying: &copying{ways: clones.ways, serial: true, readOnlyFromBirth: true}},
	// kubernetes-sigs/gcp-filestore-csi-driver, pkg/csi_driver/controller.go
	{names: []string{"filestore.csi.storage.gke.io"}},
	// kubernetes/cloud-provider-openstack, pkg/csi/cinder/controllerserver.go
	{names: []string{"cinder.csi.openstack.org", "kubernetes.io/cinder"}},
	// kubernetes-sigs/vsphere-csi-driver, pkg/csi/service/vanilla/controller.go
	{names: []string{"csi.vsphere.vmware.com", "kubernetes.io/vsphere-volume"}},
	// digitalocean/csi-digitalocean, driver/controller.go
	{names: []string{"dobs.csi.digitalocean.com"}},
	// hetznercloud/csi-driver, internal/driver/controller.go
	{names: []string{"csi.hetzner.cloud"}},
	// ceph/ceph-csi, internal/rbd/controllerserver.go. Rook puts its namespace before the name.
	{names: []string{"rbd.csi.ceph.com", "*.rbd.csi.ceph.com"}, copying: restores},
	// ceph/ceph-csi, internal/cephfs/controllerserver.go
	{names: []string{"cephfs.csi.ceph.com", "*.cephfs.csi.ceph.com"}, copying: clones},
	// longhorn/longhorn-manager, csi/controller_server.go
	{names: []string{"driver.longhorn.io"}, copying: &copying{ways: []state.Way{state.ByClone}, exactSize: true}},
	// topolvm/topolvm, internal/driver/controller.go
	{names: []string{"topolvm.io", "topolvm.cybozu.com"}, copying: clones},
	// openebs/lvm-localpv, pkg/driver/controller.go
	{names: []string{"local.csi.openebs.io"}},
	// openebs/zfs-localpv, pkg/driver/controller.go
	{names: []string{"zfs.csi.openebs.io"}},
	// openebs/dynamic-localpv-provisioner, cmd/provisioner-localpv/app/config.go
	{names: []string{"openebs.io/local"}, copying: onlyBlank},
	// kubernetes-csi/csi-driver-host-path, pkg/hostpath/controllerserver.go
	{names: []string{"hostpath.csi.k8s.io"}, copying: clones},

	// libopenstorage/openstorage, csi/controller.go and api/api.go
	{names: []string{"pxd.portworx.com", "kubernetes.io/portworx-volume"}, judge: portworx},
	// kubernetes-sigs/aws-efs-csi-driver, pkg/driver/controller.go
	{names: []string{"efs.csi.aws.com"}, judge: efs, copying: onlyBlank},
	// kubernetes-sigs/azuredisk-csi-driver, pkg/azuredisk/controllerserver.go
	{names: []string{"disk.csi.azure.com", "kubernetes.io/azure-disk"}, judge: naming{parameter: "diskName", syntax: metadataSyntax}.judge, location: diskName,
		// A clone silently takes the zone of its original.
		copying: &copying{ways: []state.Way{state.BySnapshot}}},
	// kubernetes-sigs/azurefile-csi-driver, pkg/azurefile/controllerserver.go
	{names: []string{"file.csi.azure.com", "kubernetes.io/azure-file"}, judge: naming{parameter: "shareName", syntax: metadataSyntax}.judge, location: handleField(2)},
	// kubernetes-sigs/blob-csi-driver, pkg/blob/controllerserver.go
	{names: []string{"blob.csi.azure.com"}, judge: naming{parameter: "containerName", syntax: metadataSyntax}.judge, location: handleField(2)},
	// kubernetes-csi/csi-driver-nfs, pkg/nfs/controllerserver.go
	{names: []string{"nfs.csi.k8s.io"}, judge: subDir.judge, location: attribute("subDir"), copying: clones},
	// kubernetes-csi/csi-driver-smb, pkg/smb/controllerserver.go
	{names: []string{"smb.csi.k8s.io"}, judge: smb, location: attribute("subDir")},
	// juicedata/juicefs-csi-driver, pkg/driver/provisioner.go
	{names: []string{"csi.juicefs.com"}, judge: juiceFS, location: attribute("subPath")},
	// kubernetes-sigs/nfs-subdir-external-provisioner, cmd/nfs-subdir-external-provisioner/provisioner.go.
	// Its chart puts the release's name before its own.
	{names: []string{"*nfs-subdir-external-provisioner"}, judge: nfsSubdir.judge, location: hostFolder, copying: onlyBlank},
	// rancher/local-path-provisioner, provisioner.go
	{names: []string{"rancher.io/local-path", "*local-path-provisioner"}, judge: localPath.judge, location: hostFolder, copying: onlyBlank},
}
