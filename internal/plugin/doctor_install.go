package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/state"
)

// silence is how long a claim may go without a word from a populator that is up.
const silence = 30 * time.Second

func (d *doctor) controller(ctx context.Context) (findings []finding) {
	var deploymentsErr error
	if d.prefix == v1alpha1.GroupName {
		err := d.client.Discovery().RESTClient().Get().AbsPath("/apis", v1alpha1.SchemeGroupVersion.String()).Do(ctx).Error()
		if d.saw("the cluster's kinds", err); apierrors.IsNotFound(err) {
			return []finding{say(verdictProblem, "volprime is not installed: the cluster knows no VolumeSource")}
		}
		var deployments []*appsv1.Deployment
		deployments, deploymentsErr = d.controllers(ctx)
		for _, deployment := range deployments {
			findings = append(findings, d.deployment(deployment))
		}
	}
	leases, leasesErr := d.leases(ctx)
	findings = append(findings, d.leaders(ctx, leases)...)
	switch visible := d.saw("the controller's Lease", leasesErr) && d.saw("the controller's Deployment", deploymentsErr); {
	case len(findings) > 0:
	case visible:
		findings = append(findings, say(verdictWarning, "no controller was found. One that runs outside the cluster without leader election cannot be seen"))
	default:
		findings = append(findings, say(verdictUnknown, "you may not see whether the controller is up"))
	}
	for _, p := range d.populations {
		if created := p.claim.CreationTimestamp.Time; p.Step == stepPending && time.Since(created) > silence {
			// Only the ready-made populator is sure to have a condition in which to name a wait.
			status := verdictWarning
			if d.prefix == v1alpha1.GroupName {
				status = verdictProblem
			}
			findings = append(findings, about(status, "pvc", p.claim, "no populator has begun on it in "+age(created)+": the controller may be down, or may not serve its class", ""))
		}
	}
	return findings
}

func (d *doctor) deployment(deployment *appsv1.Deployment) finding {
	ready := fmt.Sprintf("%d of %d replicas are ready", deployment.Status.ReadyReplicas, ptr.Deref(deployment.Spec.Replicas, 1))
	if deployment.Status.ReadyReplicas > 0 {
		return about(verdictOK, "deployment", deployment, ready, "")
	}
	return about(verdictProblem, "deployment", deployment, ready+", so the controller is down. See why:", d.kubectl(deployment.Namespace, "describe", "deployment,pods", "-l", "app.kubernetes.io/name=volprime"))
}

func (d *doctor) leaders(ctx context.Context, leases []*coordinationv1.Lease) (findings []finding) {
	renewed := make([]*coordinationv1.Lease, len(leases))
	var watching sync.WaitGroup
	for i, lease := range leases {
		watching.Go(func() { renewed[i] = d.awaitRenewal(ctx, lease) })
	}
	watching.Wait()
	led := slices.ContainsFunc(renewed, func(lease *coordinationv1.Lease) bool { return lease != nil })
	for i, lease := range leases {
		pods := d.kubectl(lease.Namespace, "get", "pods")
		switch {
		case renewed[i] != nil:
			findings = append(findings, about(verdictOK, "lease", lease, "the controller is up, and led by "+holder(renewed[i]), ""))
		case termLeft(lease) > 0:
			findings = append(findings, about(verdictWarning, "lease", lease, "it was last renewed "+age(lease.Spec.RenewTime.Time)+" ago, so the controller may be down. See its pods:", pods))
		case led:
			findings = append(findings, about(verdictWarning, "lease", lease, "no controller holds it; it may be from an earlier installation", ""))
		default:
			findings = append(findings, about(verdictProblem, "lease", lease, "no controller holds it, so the controller is down. See its pods:", pods))
		}
	}
	return findings
}

// migrated maps each in-tree provisioner that Kubernetes hands to a CSI driver to that driver.
var migrated = map[string]string{
	"kubernetes.io/aws-ebs": "ebs.csi.aws.com", "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
	"kubernetes.io/azure-disk": "disk.csi.azure.com", "kubernetes.io/azure-file": "file.csi.azure.com",
	"kubernetes.io/cinder": "cinder.csi.openstack.org", "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
	"kubernetes.io/portworx-volume": "pxd.portworx.com",
}

func (d *doctor) classes(ctx context.Context) (findings []finding) {
	classes, err := listAll[*storagev1.StorageClass](ctx, "", d.client.StorageV1().StorageClasses().List)
	if !d.saw("StorageClasses", err) {
		return []finding{say(verdictUnknown, "you may not see them")}
	}
	if len(classes) == 0 {
		return []finding{say(verdictProblem, "the cluster has no StorageClass, so nothing can be populated")}
	}
	registered := d.csiDrivers(ctx)
	for _, class := range classes {
		status, message := d.judgeClass(class, classes, registered)
		if isDefault(class) {
			message = "the default; " + message
		}
		findings = append(findings, about(status, "storageclass", class, message, ""))
	}
	return findings
}

// csiDrivers returns the names of the cluster's CSI drivers, or nil if they cannot be seen.
func (d *doctor) csiDrivers(ctx context.Context) []string {
	objects, err := listAll[metav1.Object](ctx, "", d.client.StorageV1().CSIDrivers().List)
	if !d.saw("CSI drivers", err) {
		return nil
	}
	names := append([]string{}, namesOf(objects, nil)...)
	// A driver need not have a CSIDriver object.
	nodes, err := listAll[*storagev1.CSINode](ctx, "", d.client.StorageV1().CSINodes().List)
	d.saw("CSI drivers", err)
	for _, node := range nodes {
		for _, driver := range node.Spec.Drivers {
			names = append(names, driver.Name)
		}
	}
	return names
}

func (s *session) judgeClass(class *storagev1.StorageClass, classes []*storagev1.StorageClass, registered []string) (verdict, string) {
	const cannot = "cannot be populated: "
	can, provisioning := "can be populated", class
	if ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer {
		can += ", once a pod uses the claim or with fill-immediately"
	}
	if class.Provisioner == s.prefix.Delegate() {
		target := class.Parameters[state.DelegateParameter]
		at := slices.IndexFunc(classes, func(c *storagev1.StorageClass) bool { return c.Name == target && c.Provisioner != s.prefix.Delegate() })
		if at < 0 {
			return verdictWarning, fmt.Sprintf(cannot+"its parameter %s is %q, which is no class that provisions volumes", state.DelegateParameter, target)
		}
		can, provisioning = can+"; it delegates to "+target, classes[at]
	}
	for _, key := range slices.Sorted(maps.Keys(provisioning.Parameters)) {
		if strings.Contains(strings.ToLower(key), "secret") && strings.Contains(provisioning.Parameters[key], "${pvc.name}") {
			return verdictWarning, cannot + "parameter " + key + " names a Secret after ${pvc.name}"
		}
	}
	if parameter, shared := drivers.DeletesShared(provisioning); shared && ptr.Deref(provisioning.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete) == corev1.PersistentVolumeReclaimDelete {
		return verdictWarning, cannot + "by parameter " + parameter + ", deleting a temporary volume would delete storage that others share"
	}
	switch provisioner := provisioning.Provisioner; {
	case provisioner == "kubernetes.io/no-provisioner":
		return verdictWarning, cannot + "it provisions no volumes"
	case provisioning != class || slices.Contains(registered, provisioner) || slices.Contains(registered, migrated[provisioner]):
		return verdictOK, can
	case registered == nil:
		return verdictUnknown, "can be populated if " + provisioner + " is a CSI driver"
	case strings.HasPrefix(provisioner, "kubernetes.io/"):
		return verdictWarning, cannot + "the in-tree provisioner " + provisioner + " has no CSI driver here"
	default:
		return verdictWarning, fmt.Sprintf(cannot+"%s is no CSI driver here, so claims would come up empty. Use a class with the provisioner %s and the parameter %s: %s",
			provisioner, s.prefix.Delegate(), state.DelegateParameter, class.Name)
	}
}
