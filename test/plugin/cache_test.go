package plugin

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
)

// An origin plays the pods of a source that has 40 MiB in three files.
type origin struct {
	version atomic.Int64
	// refusing fails every pod that would ask it, and slow keeps those that fill running.
	refusing, slow atomic.Bool
}

func (o *origin) play(p *standin.Pod) {
	args := slices.Concat(p.Spec.Containers[0].Command, p.Spec.Containers[0].Args)
	result := report.Result{Revisions: []string{fmt.Sprint("v", o.version.Load())}, Size: report.Size{Bytes: 40 << 20, Files: 3, Suggested: 56 << 20}}
	switch {
	case slices.Contains(args, "survey"):
		p.Exit(0, string(report.Result{Size: result.Size, Fingerprint: "print"}.Encode()))
	case o.refusing.Load():
		p.Exit(populator.ExitPermanent, "403 Forbidden")
	case o.slow.Load() && slices.Contains(args, "fill"):
		p.Run()
	default:
		p.Exit(0, string(result.Encode()))
	}
}

const short = `[0-9a-f]{7}`

func TestACachedSourceIsMeasuredRefreshedAndCompared(t *testing.T) {
	t.Parallel()
	s, o := newScene(t), &origin{}
	s.Kubelet.Script(s.Namespace, o.play)
	create := func(name, from string, flags ...string) result {
		return s.user.run(append([]string{"create", name, "--from", from, "--class", s.class}, flags...)...)
	}
	o.refusing.Store(true)
	create("model", "https://e.com/a", "--cache").expect(1, "cannot be read: .*403 Forbidden")
	s.user.run("describe", "vsrc/model").expect(1, "not found")
	o.refusing.Store(false)
	create("model", "https://e.com/a", "--cache").expect(0, "holds 40.0 MiB in 3 files, so the claim asks for 56Mi")
	s.user.run("wait", "model").expect(0)
	s.user.run("inspect", "model").expect(0, `^Files: +3$`, `^Bytes: +41943040 `, `^Suggested size: +56Mi$`, `^Revision: +`+short)
	s.user.run("refresh", "model").expect(0, "is unchanged, at revision "+short)
	o.version.Add(1)
	s.user.run("refresh", "vsrc/model").expect(0, "has changed from revision "+short+" to "+short)
	s.user.run("doctor").expect(0, "Sources whose claims differ\n +ok")

	create("later", "vsrc/model").expect(0, "^persistentvolumeclaim/later created", "!volumesource.volprime.io")
	s.AwaitReason(s.Named("later"), populator.ReasonPopulated)
	s.user.run("list").expect(0, "^later +Populated .* unedited +"+short, "^volprime-golden-.* golden +"+short)
	s.user.run("doctor").expect(0, "warning +volumesource/model .*different revisions", short+" in later", short+" in model", "!in volprime-golden")
	s.user.run("describe", "vsrc/model").expect(0, "^Ready: True, Cached", `,v1\): current`, `,v0\): kept`, "Claim later: Populated, revision "+short, "ask for 56Mi")

	o.refusing.Store(true)
	s.user.run("refresh", "model").expect(1, "new claims still get revision "+short+": .*403 Forbidden")
	s.user.run("doctor").expect(0, "warning +volumesource/model .*RefreshFailed")
	healthOfJSON(t, []byte(s.MustKubectl(t, "get", "-n", s.Namespace, "vsrc/model", "-o", "json"))).expect(0, healthy, "RefreshFailed")

	create("small", "vsrc/model", "--size=16Mi").expect(0)
	s.user.run("wait", "small").expect(1, "ClaimTooSmall: .*56Mi")
	s.user.run("describe", "small").expect(0, "kubectl delete pvc small")
	s.Apply(t, s.Namespace, strings.Replace(create("pinned", "vsrc/model", "--dry-run=client", "-o", "yaml").out, "metadata:\n", "metadata:\n  annotations: {volprime.io/revision: none}\n", 1))
	s.AwaitReason(s.Named("pinned"), populator.ReasonRevisionNotFound)
	s.user.paste(s.user.run("describe", "pinned").advised("kubectl annotate")).expect(0)
	s.AwaitBound(s.Named("pinned"))
}

func TestAFailingCacheIsExplainedAndRetried(t *testing.T) {
	t.Parallel()
	s, o := newScene(t), &origin{}
	s.Kubelet.Script(s.Namespace, o.play)
	o.refusing.Store(true)
	s.user.run("create", "data", "--from=https://e.com/a", "--cache", "--size=64Mi", "--class", s.class).expect(0)
	s.user.run("wait", "data").expect(1, "CacheFailing: .*403 Forbidden")
	s.user.run("doctor").expect(1, "problem +volumesource/data .*403 Forbidden")
	s.user.run("logs", "data").expect(1, "waits for a golden claim")
	described := s.user.run("describe", "data")
	s.user.paste(described.advised("kubectl volprime describe volprime-golden-")).expect(0, "^Step: Failed", "Worker populate-")
	o.refusing.Store(false)
	s.user.paste(described.advised("kubectl volprime retry")+" && kubectl volprime wait data -n "+s.Namespace).expect(0, "is Bound")
}

// No other test may use the catalog namespace, which has one script.
func TestATenantUsesTheCatalogWithoutReadingIt(t *testing.T) {
	t.Parallel()
	s, o := newScene(t), &origin{}
	s.Kubelet.Script(v1alpha1.DefaultCatalogNamespace, o.play)
	s.Apply(t, "", `{apiVersion: volprime.io/v1alpha1, kind: ClusterVolumeSource, metadata: {name: shop},
spec: {namespaceSelector: {matchLabels: {team: shop}}, items: [{http: {url: "https://e.com/a", secretRef: {name: key}}}]}}`)
	create := []string{"create", "db", "--from=cvsrc/shop", "--class", s.class}
	s.user.run("refresh", "shop").expect(1, "you may not refresh", "kubectl volprime refresh cvsrc/shop")
	s.user.run(create...).expect(1, "no --size: .*has not been measured", "kubectl volprime inspect cvsrc/shop")
	s.admin.run("inspect", "shop").expect(0, "the credentials work")
	s.user.run("inspect", "shop").expect(0, "from its status", "56Mi", "!credentials work")

	o.refusing.Store(true)
	s.user.run(create...).expect(0, "asks for 56Mi")
	s.AwaitReason(s.Named("db"), populator.ReasonSourceNotPermitted)
	s.admin.paste(s.user.run("describe", "db").expect(0, "!ReferenceGrant").advised("kubectl label")).expect(0)
	s.user.run("wait", "db").expect(1, "Failed: .*403 Forbidden")
	s.user.run("logs", "db").expect(1, "run in the catalog namespace", "403 Forbidden")
	s.user.run("doctor").expect(1, "problem +pvc/db", "unknown +you may not see the catalog namespace")
	s.admin.run("describe", "db").expect(0, "Temporary claim volprime-catalog/", "Worker volprime-catalog/populate-.*exit status 65", "volprime logs db")
	described := s.user.run("describe", "db").expect(0, "in the catalog namespace: not visible", "whoever runs ClusterVolumeSource shop", "!volprime logs", "!Could not see (pods|claims)")

	o.refusing.Store(false)
	o.slow.Store(true)
	s.user.paste(described.advised("kubectl volprime retry")).expect(0)
	s.user.run("wait", "db", "--timeout=3s").expect(2)
	s.until(s.user, "(?m)^db +Filling", "list").expect(0, "!stale")
	s.admin.run("list", "-A").expect(0, "^volprime-catalog +volprime-prime-.* temporary")
	o.slow.Store(false)
	s.user.paste("kubectl volprime retry db -n "+s.Namespace+" && kubectl volprime wait db -n "+s.Namespace).expect(0, "is Bound")
	s.until(s.user, "(?m)^db +Populated .* unedited +"+short, "list")
	s.user.run("describe", "shop").expect(0, "^Namespaces: those labelled team=shop", "Claim "+s.Namespace+"/db: Populated", "!Could not")
}

// It is not parallel, as it damages the installation for a while.
func TestDoctorFindsAnOpenCatalog(t *testing.T) {
	s := newScene(t)
	s.admin.run("doctor").expect(0, "Admission policies\n +ok", "ok +namespace/volprime-catalog")
	s.Apply(t, s.Namespace, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: csi}, spec: {replicas: 0, selector: {matchLabels: {app: csi}}, template: {metadata: {labels: {app: csi}},
spec: {containers: [{name: volprime, image: a, args: [controller, --worker-image=a, --catalog-namespace=`+s.Namespace+`]}]}}}}`)
	s.admin.run("doctor").expect(1, "guards another namespace than "+s.Namespace, "problem +deployment/csi .*the controller may not", "ok +namespace/volprime-catalog")
	s.MustKubectl(t, "delete", "deployment", "csi", "-n", s.Namespace)

	const binding = "validatingadmissionpolicybinding/volprime-clustervolumesources"
	enforce := func(action string) string { return `--patch={"spec":{"validationActions":["` + action + `"]}}` }
	s.MustKubectl(t, "patch", binding, enforce("Warn"))
	defer s.MustKubectl(t, "patch", binding, enforce("Deny"))
	s.MustKubectl(t, "create", "rolebinding", "open", "-n", v1alpha1.DefaultCatalogNamespace, "--clusterrole=edit", "--group=system:authenticated")
	defer s.MustKubectl(t, "delete", "rolebinding", "open", "-n", v1alpha1.DefaultCatalogNamespace)
	s.until(s.admin, "problem +every account may get secrets", "doctor").
		expect(1, "problem +policy volprime-clustervolumesources is not enforced", "problem +every account may create claims")
}

func TestAutomaticSizeAllowsForXFS(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Kubelet.Script(s.Namespace, (&origin{}).play)
	class := s.StorageClass(t, cluster.Class{Parameters: map[string]string{"csi.storage.k8s.io/fstype": "xfs"}})
	s.admin.run("create", "data", "--from=vsrc/seed", "--class", class, "-o", "jsonpath={.spec.resources.requests.storage}").expect(0, "^3[0-9][0-9]Mi")
}
