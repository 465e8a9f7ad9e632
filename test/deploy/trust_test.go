package deploy

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/volprime/volprime/populator"
	"github.com/volprime/volprime/test/cluster"
)

const (
	hookSpec  = `{items: [{path: a, inline: b}], hooks: [{name: h, events: [PostPopulate], image: i}]}`
	needsPods = "needs the right to create pods"
)

func TestSourceThatEqualsAPodNeedsTheRightToCreateOne(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	author, editor, viewer := s.user("author", "volprime-edit"), s.user("editor", "edit"), s.user("viewer", "view")
	apply := []string{"apply", "--filename=-"}
	s.Eventually(t, "the policy to be in force", func(context.Context) error {
		if author(cluster.Source("probe", hookSpec), "create", "--dry-run=server", "--filename=-") == nil {
			return errors.New("a source with hooks is accepted")
		}
		return nil
	})

	specs := map[string]string{"hooks": hookSpec, "pod": `{items: [{path: a, inline: b}], pod: {serviceAccountName: other}}`}
	specs["http"] = `{items: [{path: a, inline: b}, {http: {url: "https://a.invalid/b", secretRef: {name: login}}}]}`
	specs["claim"] = `{items: [{persistentVolumeClaim: {name: other}}]}`
	for name, spec := range specs {
		expectError(t, author(cluster.Source(name, spec), apply...), needsPods)
		check(t, editor(cluster.Source(name, spec), apply...))
	}

	check(t, author(cluster.Source("plain", `{items: [{http: {url: "https://a.invalid/b"}}], pod: {}, hooks: [], caBundle: {configMapRef: {name: ca}}}`), apply...))
	check(t, author(cluster.Source("owned", `{items: [{path: a, inline: b}], owner: {user: 999, group: 999}, cache: {}}`), apply...))
	check(t, author(cluster.Source("upload", `{items: [{upload: {}}]}`), apply...))
	expectError(t, author(cluster.Source("plain", hookSpec), apply...), needsPods)
	expectError(t, viewer(cluster.Source("other", plainSpec), apply...), "forbidden")
	// Another URL would be sent the same Secret.
	expectError(t, author("", "patch", "volumesource", "http", "--type=json", `--patch=[{"op": "replace", "path": "/spec/items/1/http/url", "value": "https://c.invalid/"}]`), needsPods)
	check(t, author("", "label", "volumesource", "http", "team=a"))
	// The test cluster's own garbage collector is an administrator. This is the role that a real one has.
	collector := s.user("collector", "system:controller:generic-garbage-collector")
	check(t, collector("", "patch", "volumesource", "hooks", "--type=merge", `--patch={"metadata": {"finalizers": ["example.com/a"]}}`))
	check(t, collector("", "patch", "volumesource", "hooks", "--type=merge", `--patch={"metadata": {"finalizers": null}}`))

	if warnings := s.MustKubectl(t, "get", "validatingadmissionpolicy", "volprime-volumesources", "volprime-clustervolumesources", "--output=jsonpath={.items[*].status.typeChecking.expressionWarnings}"); warnings != "" {
		t.Errorf("the policies have type errors: %s", warnings)
	}
}

func TestWritingAWaitingHookNeedsTheRightToCreatePods(t *testing.T) {
	t.Parallel()
	testWritingAHook(newScene(t))
}

func testWritingAHook(s scene) {
	t := s.T
	s.MustKubectl(t, "create", "clusterrole", "templates", "--verb=*", "--resource=podtemplates")
	author, editor := s.user("templater", "templates", "volprime-view"), s.user("podder", "templates", "edit")
	template := func(name, labels string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: PodTemplate, metadata: {name: %s, labels: {%s}}, template: {spec: {containers: [{name: a, image: a}]}}}", name, labels)
	}
	const ours = "volprime.io/claim-uid: a"
	s.Eventually(t, "the policy to be in force", func(context.Context) error {
		return contains(fmt.Sprint(author(template("hook", ours), "create", "--dry-run=server", "--filename=-")), needsPods)
	})
	s.Eventually(t, "the editor's roles", func(context.Context) error { return editor(template("hook", ours), "create", "--filename=-") })
	check(t, author(template("other", ""), "create", "--filename=-"))
	expectError(t, author("", "label", "podtemplate", "other", "volprime.io/claim-uid=a"), needsPods)
	expectError(t, author("", "annotate", "podtemplate", "hook", "a=b"), needsPods)
	expectError(t, author("", "patch", "podtemplate", "hook", `--patch={"template": {"spec": {"serviceAccountName": "b"}}}`), needsPods)
	check(t, author("", "patch", "podtemplate", "hook", `--patch={"metadata": {"finalizers": null, "ownerReferences": null, "generateName": "a"}}`))
}

func TestSourceInAnotherNamespaceNeedsAGrantAndNoPrivileges(t *testing.T) {
	library, app := newScene(t), newScene(t)
	library.defineKind("gateway.networking.k8s.io", "v1beta1", "ReferenceGrant", "Namespaced")
	app.startController()
	librarian, developer := library.user("librarian", "edit"), app.user("developer", "edit")
	class := app.StorageClass(t, cluster.Class{})
	for name, spec := range map[string]string{"plain": plainSpec, "hooked": hookSpec, "ungranted": plainSpec} {
		check(t, librarian(cluster.Source(name, spec), "apply", "--filename=-"))
		check(t, developer(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %[1]s}
spec:
  storageClassName: %[2]s
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 16Mi}}
  dataSourceRef: {apiGroup: volprime.io, kind: VolumeSource, name: %[1]s, namespace: %[3]s}
`, name, class, library.Namespace), "apply", "--filename=-"))
	}
	app.AwaitReason(app.Named("plain"), populator.ReasonSourceNotPermitted, "ReferenceGrant")

	library.Apply(t, library.Namespace, fmt.Sprintf(`
apiVersion: gateway.networking.k8s.io/v1beta1
kind: ReferenceGrant
metadata: {name: app}
spec:
  from: [{group: "", kind: PersistentVolumeClaim, namespace: %s}]
  to: [{group: volprime.io, kind: VolumeSource, name: plain}, {group: volprime.io, kind: VolumeSource, name: hooked}]
`, app.Namespace))
	app.awaitFilled("plain")
	app.AwaitReason(app.Named("hooked"), populator.ReasonInvalidSource, "may not have hooks")
	app.AwaitReason(app.Named("ungranted"), populator.ReasonSourceNotPermitted, "ReferenceGrant")
	if volumes := app.Driver.Volumes(class); len(volumes) != 1 {
		t.Errorf("the driver holds %v, want one volume", volumes)
	}
}
