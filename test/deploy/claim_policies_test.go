package deploy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/test/cluster"
)

// The fields of a claim's spec, right and wrong.
const (
	rightRef     = `dataSourceRef: {apiGroup: volprime.io, kind: VolumeSource, name: seed}`
	aloneRef     = `dataSource: {apiGroup: volprime.io, kind: VolumeSource, name: seed}`
	aloneEntry   = `dataSource: {apiGroup: volprime.io, kind: ClusterVolumeSource, name: seed}`
	misspeltRef  = `dataSourceRef: {apiGroup: volprime.io, kind: Volumesource, name: seed}`
	acrossRef    = `dataSourceRef: {apiGroup: volprime.io, kind: VolumeSource, name: seed, namespace: library}`
	snapshotRef  = `dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: a}`
	strangersRef = `dataSourceRef: {apiGroup: example.com, kind: Other, name: a, namespace: library}`

	restored = `, labels: {velero.io/restore-name: a}`
)

// Words of each refusal.
const (
	accepted    = ""
	useRef      = "rite dataSourceRef"
	eitherKind  = "VolumeSource or ClusterVolumeSource"
	useKind     = "Write kind: VolumeSource"
	useGate     = "CrossNamespaceVolumeDataSource"
	useDelegate = "such as volprime-local-path"
)

const classes = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer,
 metadata: {name: local-path, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: csi}, provisioner: test.volprime.io, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: migrated}, provisioner: kubernetes.io/aws-ebs}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: static}, provisioner: kubernetes.io/no-provisioner}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: nfs}, provisioner: nfs-client, parameters: {archiveOnDelete: "false"}}
`

// A request is a manifest, whose name is NAME, and words of the refusal that it should get.
type request struct{ manifest, refusal string }

// claimSpec leaves the class out if it is "".
func claimSpec(class, fields string) string {
	if class != "" {
		class = "storageClassName: " + class + ", "
	}
	return "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}, " + class + fields + "}"
}

func claim(class, fields string, metadata ...string) string {
	return "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: NAME" + strings.Join(metadata, "") + "}\n" + claimSpec(class, fields)
}

func statefulSet(class, fields string) string {
	return `apiVersion: apps/v1
kind: StatefulSet
metadata: {name: NAME}
spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: a, image: a}]}},
  volumeClaimTemplates: [{metadata: {name: data}, ` + claimSpec(class, fields) + "}]}"
}

// ephemeral returns a workload of that kind with an ephemeral volume.
func ephemeral(kind, fields string) string {
	spec := "containers: [{name: a, image: a}], volumes: [{name: b, emptyDir: {}}, {name: data, ephemeral: {volumeClaimTemplate: {" + claimSpec("csi", fields) + "}}}]"
	version, spec := map[string]string{"Pod": "v1", "Deployment": "apps/v1", "CronJob": "batch/v1"}[kind], map[string]string{
		"Pod":        spec,
		"Deployment": "replicas: 0, selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {" + spec + "}}",
		"CronJob":    "schedule: '@yearly', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, " + spec + "}}}}",
	}[kind]
	return "apiVersion: " + version + "\nkind: " + kind + "\nmetadata: {name: NAME}\nspec: {" + spec + "}"
}

func named(name, manifest string) string { return strings.Replace(manifest, "NAME", name, 1) }

// The ways to send a manifest.
const create, apply, applyOnServer = "create", "apply", "apply --server-side"

// answers sends the requests as a dry run, and returns how the answers differ from those that they should get.
func (s scene) answers(ctx context.Context, way string, requests map[string]request) (wrong error) {
	var manifests []string
	for name, r := range requests {
		manifests = append(manifests, named(name, r.manifest))
	}
	made, err := s.Kubectl(ctx, strings.Join(manifests, "\n---\n"),
		append(strings.Fields(way), "--dry-run=server", "--validate=false", "--output=name", "--namespace="+s.Namespace, "--filename=-")...)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		refusal := regexp.MustCompile(`"` + name + `" is .*`).FindString(fmt.Sprint(err))
		if want := requests[name].refusal; strings.Contains(made, "/"+name+"\n") != (want == accepted) || !strings.Contains(refusal, want) {
			wrong = errors.Join(wrong, fmt.Errorf("%s of %s: got the refusal %q, want %q", way, name, refusal, want))
		}
	}
	if wrong != nil {
		return errors.Join(wrong, err)
	}
	return nil
}

// expectAnswers waits, as a policy and what it reads take a moment to reach the API server's admission.
func (s scene) expectAnswers(requests map[string]request, ways ...string) {
	s.T.Helper()
	for _, way := range ways {
		s.Eventually(s.T, "the right answers", func(ctx context.Context) error { return s.answers(ctx, way, requests) })
	}
}

// TestClaimPolicies follows one cluster, with Kubernetes' default of no sources across namespaces, from before the
// policies to the mutating one. No controller runs until the end.
func TestClaimPolicies(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{APIServerFlags: []string{
		"--feature-gates=CrossNamespaceVolumeDataSource=false,MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
	}})
	old := sceneIn(t, c)
	old.Apply(t, old.Namespace, classes)
	existing := strings.Join([]string{
		named("alone", claim("csi", aloneRef, ", finalizers: [example.com/a]")), named("misspelt", claim("csi", misspeltRef)), named("across", claim("csi", acrossRef)),
		named("local", claim("local-path", rightRef)), named("set", statefulSet("local-path", aloneRef)), named("web", ephemeral("Deployment", aloneRef)),
	}, "\n---\n")
	old.Apply(t, old.Namespace, existing)
	c.MustKubectl(t, "apply", "--kustomize=deploy", "--validate=false")
	c.MustKubectl(t, "apply", "--filename=deploy/delegate/local-path.yaml")
	check(t, c.AwaitCRDs(t.Context()))
	old.ApplySource("seed", plainSpec)

	step := func(name string, test func(scene)) { t.Run(name, func(t *testing.T) { test(sceneIn(t, c)) }) }
	step("mistakes are refused with their remedy", testMistakesAreRefused)
	step("a tenant of the catalog is refused", testATenantsMistakeIsRefused)
	step("other claims pass", testOtherClaimsPass)
	step("a template's claim is refused", testATemplatesClaimIsRefused)
	update := func(t *testing.T, round string) {
		t.Helper()
		relabelled := regexp.MustCompile(`(?m)^metadata: \{`).ReplaceAllString(existing, "${0}labels: {round: "+round+"}, ")
		old.Apply(t, old.Namespace, relabelled)
		c.MustKubectl(t, "patch", "pvc", "alone", "--type=json", `--patch=[{"op": "remove", "path": "/metadata/finalizers"}]`, "--namespace="+old.Namespace)
	}
	t.Run("what exists can be updated", func(t *testing.T) {
		update(t, "first")
		check(t, old.answers(t.Context(), apply, map[string]request{"web": {ephemeral("Deployment", misspeltRef), useKind}}))
	})
	if warnings := c.MustKubectl(t, "get", "validatingadmissionpolicies", "--output=jsonpath={.items[*].status.typeChecking.expressionWarnings}"); warnings != "" {
		t.Errorf("the policies have type errors: %s", warnings)
	}

	c.MustKubectl(t, "apply", "--kustomize="+withComponent(t, "mutating"), "--validate=false")
	step("the mutating policy needs no guess", testTheMutatingPolicyNeedsNoGuess)
	t.Run("what exists can still be updated", func(t *testing.T) { update(t, "second") })
	step("only a volume that is meant for the claim binds", testOnlyAVolumeMeantForTheClaimBinds)
	step("claims that got past are told", testClaimsThatGotPastAreTold)
}

// The policies let a request pass if they fail, so only their answers show that an older CEL understands them.
func TestClaimPoliciesOnTheOldestKubernetes(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Options{Oldest: true, InstantProvisioner: true, APIServerFlags: []string{"--feature-gates=CrossNamespaceVolumeDataSource=false"}})
	c.Apply(t, "default", classes)
	c.MustKubectl(t, "apply", "--kustomize=deploy", "--validate=false")
	check(t, c.AwaitCRDs(t.Context()))
	testMistakesAreRefused(sceneIn(t, c))
	testOtherClaimsPass(sceneIn(t, c))
	t.Run("a tenant of the catalog is refused", func(t *testing.T) { testATenantsMistakeIsRefused(sceneIn(t, c)) })
	testATemplatesClaimIsRefused(sceneIn(t, c))
	testWritingAHook(sceneIn(t, c))
}

// withComponent returns a kustomization of deploy/ and one of its components.
func withComponent(t *testing.T, component string) string {
	t.Helper()
	return kustomization(t, "resources: [../volprime/deploy]\ncomponents: [../volprime/deploy/"+component+"]")
}

func testMistakesAreRefused(s scene) {
	// These do not need a source to exist.
	s.expectAnswers(map[string]request{
		"misspelt":      {claim("csi", misspeltRef), useKind},
		"across":        {claim("csi", acrossRef), useGate},
		"local":         {claim("local-path", rightRef), useDelegate},
		"defaulted":     {claim("", rightRef), useDelegate},
		"annotated":     {claim("csi", rightRef, ", annotations: {volume.beta.kubernetes.io/storage-class: local-path}"), useDelegate},
		"bare-name":     {claim("nfs", rightRef), "storageClassName is nfs"},
		"static":        {claim("static", rightRef), "makes no volumes"},
		"set-alone":     {statefulSet("csi", aloneRef), useRef},
		"set-misspelt":  {statefulSet("csi", misspeltRef), useKind},
		"set-local":     {statefulSet("local-path", rightRef), useDelegate},
		"set-defaulted": {statefulSet("", rightRef), useDelegate},
		"pod":           {ephemeral("Pod", aloneRef), useRef},
		"deployment":    {ephemeral("Deployment", misspeltRef), useKind},
		"cron":          {ephemeral("CronJob", aloneRef), useRef},
	}, create, apply, applyOnServer)
	alone := map[string]request{"alone": {claim("csi", aloneRef), useRef}, "no-group": {claim("csi", "dataSource: {kind: VolumeSource, name: seed}"), useRef}}
	s.expectAnswers(alone, apply)
	s.ApplySource("seed", plainSpec)
	s.expectAnswers(alone, create, applyOnServer)
}

// entry is the manifest of a ClusterVolumeSource.
func entry(name, selector string) string {
	return "{apiVersion: volprime.io/v1alpha1, kind: ClusterVolumeSource, metadata: {name: " + name + "}, spec: {items: [{path: a, inline: b}], namespaceSelector: " + selector + "}}"
}

// applyEntry creates or edits the scene's entry of the catalog, which goes when the test ends.
func (s scene) applyEntry(selector string) {
	s.T.Helper()
	s.Apply(s.T, s.Namespace, entry(s.Namespace, selector))
	s.T.Cleanup(func() {
		err := s.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ClusterResource)).Delete(context.Background(), s.Namespace, metav1.DeleteOptions{})
		if !apierrors.IsNotFound(err) {
			s.Check(err)
		}
	})
}

func testATenantsMistakeIsRefused(s scene) {
	s.expectAnswers(map[string]request{"alone": {claim("csi", aloneEntry), eitherKind}, "set": {statefulSet("csi", aloneEntry), eitherKind}}, apply)
	s.MustKubectl(s.T, "label", "namespace", s.Namespace, "team=a")
	// The answers alternate, so that each shows that the API server has seen the new selector.
	for i, selector := range []string{
		"{}",
		"{matchLabels: {team: b}}",
		"{matchLabels: {team: a}, matchExpressions: [{key: team, operator: In, values: [a, b]}, {key: team, operator: Exists}]}",
		"{matchLabels: {team: a, other: a}}",
		"{matchExpressions: [{key: team, operator: NotIn, values: [b]}, {key: other, operator: NotIn, values: [a]}, {key: other, operator: DoesNotExist}]}",
		"{matchLabels: {team: a}, matchExpressions: [{key: team, operator: NotIn, values: [a]}]}",
		"{matchLabels: {team: a}}",
		"{matchExpressions: [{key: other, operator: In, values: [a]}]}",
		"{matchLabels: {team: a}}",
		"{matchExpressions: [{key: team, operator: DoesNotExist}]}",
	} {
		s.applyEntry(selector)
		s.expectAnswers(map[string]request{
			"alone":   {claim("csi", aloneEntry), []string{eitherKind, accepted}[i%2]},
			"right":   {claim("csi", strings.Replace(aloneEntry, "dataSource", "dataSourceRef", 1)), accepted},
			"plain":   {claim("csi", ""), accepted},
			"excused": {claim("csi", "dataSource: {}", `, labels: {volprime.io/check-source: "false"}`), accepted},
		}, []string{create, applyOnServer}[i/2%2])
	}
}

func testOtherClaimsPass(s scene) {
	ours := map[string]request{
		"plain":          {claim("local-path", ""), accepted},
		"snapshot":       {claim("csi", snapshotRef), accepted},
		"other-kind":     {claim("local-path", "dataSourceRef: {apiGroup: example.com, kind: VolumeSource, name: a}"), accepted},
		"null-ref":       {claim("csi", "dataSourceRef: null"), accepted},
		"right":          {claim("csi", rightRef), accepted},
		"both":           {claim("csi", rightRef+", "+aloneRef), accepted},
		"no-such-class":  {claim("later", rightRef), accepted},
		"migrated":       {claim("migrated", rightRef), accepted},
		"delegate":       {claim("volprime-local-path", rightRef), accepted},
		"delegate-clone": {claim("volprime-local-path", snapshotRef), accepted},
		"named":          {claim("local-path", rightRef+", volumeName: a"), accepted},
		"named-alone":    {claim("csi", aloneRef+", volumeName: a"), accepted},
		"restored":       {claim("local-path", aloneRef, restored), accepted},
		"excused":        {claim("csi", "dataSource: {}", `, labels: {volprime.io/check-source: "false"}`), accepted},
		"set":            {statefulSet("csi", rightRef), accepted},
		"set-plain":      {statefulSet("", ""), accepted},
		"pod":            {ephemeral("Pod", rightRef), accepted},
		"cron":           {ephemeral("CronJob", snapshotRef), accepted},
	}
	blank := map[string]request{
		"empty": {claim("csi", "dataSource: {}"), accepted}, "nulled": {claim("csi", "dataSource: null"), accepted},
		"foreign": {claim("csi", "dataSource: {apiGroup: example.com, kind: Other, name: a}"), accepted},
	}
	s.expectAnswers(blank, create, apply, applyOnServer)
	s.ApplySource("seed", plainSpec)
	s.expectAnswers(map[string]request{"alone": {claim("csi", aloneRef), useRef}}, create)
	s.expectAnswers(ours, create, apply, applyOnServer)
	blank["across"] = request{claim("csi", strangersRef), accepted}
	s.expectAnswers(blank, apply)
	s.MustKubectl(s.T, "label", "namespace", s.Namespace, "volprime.io/check-source=false")
	s.expectAnswers(blank, create, applyOnServer)
}

func testATemplatesClaimIsRefused(s scene) {
	_, err := s.Kubectl(s.T.Context(), named("set", statefulSet("csi", acrossRef))+"\n---\n"+named("pod", ephemeral("Pod", acrossRef)),
		"create", "--warnings-as-errors", "--filename=-", "--namespace="+s.Namespace)
	expectError(s.T, err, "will be refused unless the feature gate "+useGate)
	s.AwaitEvent("set", useGate, "type=Warning")
	s.AwaitEvent("pod", useGate, "type=Warning")
	if claims := s.MustKubectl(s.T, "get", "pvc", "--output=name", "--namespace="+s.Namespace); claims != "" {
		s.T.Errorf("there are claims: %s", claims)
	}
}

func testTheMutatingPolicyNeedsNoGuess(s scene) {
	s.ApplySource("seed", plainSpec)
	s.applyEntry("{}")
	s.expectAnswers(map[string]request{
		"alone-entry":    {claim("csi", aloneEntry), accepted},
		"alone":          {claim("csi", aloneRef), accepted},
		"empty":          {claim("csi", "dataSource: {}"), accepted},
		"nulled":         {claim("csi", "dataSource: null"), accepted},
		"stranger":       {claim("csi", strangersRef), accepted},
		"static":         {claim("static", rightRef), accepted},
		"across":         {claim("csi", acrossRef), useGate},
		"alone-local":    {claim("local-path", aloneRef), useDelegate},
		"alone-misspelt": {claim("csi", strings.Replace(misspeltRef, "Ref", "", 1)), useKind},
	}, create, apply, applyOnServer)

	for name, way := range map[string]string{"created": create, "applied": apply, "served": applyOnServer} {
		manifest := named(name, claim("csi", aloneRef))
		relabelled := named(name, claim("csi", aloneRef, ", labels: {a: b}"))
		for _, r := range [][2]string{{way, manifest}, {applyOnServer, relabelled}, {apply, manifest}, {"replace", relabelled}} {
			_, err := s.Kubectl(s.T.Context(), r[1], append(strings.Fields(r[0]), "--validate=false", "--filename=-", "--namespace="+s.Namespace)...)
			s.Check(err)
		}
		s.AwaitClaim(s.Named(name), "be mended", func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Spec.DataSourceRef != nil && claim.Spec.Selector != nil
		})
	}
}

func testOnlyAVolumeMeantForTheClaimBinds(s scene) {
	class := s.StorageClass(s.T, cluster.Class{})
	volume := func(name, fields string) string {
		s.Apply(s.T, s.Namespace, fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s},
 spec: {storageClassName: %s, capacity: {storage: 16Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}, %s}}`, name, class, fields))
		return name
	}
	boundTo := func(volume string) func(*corev1.PersistentVolumeClaim) bool {
		return func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Status.Phase == corev1.ClaimBound && strings.HasPrefix(claim.Spec.VolumeName, volume)
		}
	}
	volume("available", "")
	s.Eventually(s.T, "the volume to be Available", func(context.Context) error {
		return contains(s.MustKubectl(s.T, "get", "pv", "available", "--output=jsonpath={.status.phase}"), "Available")
	})
	s.createClaim("waiting", class)
	s.AwaitClaim(s.Named("waiting"), "be passed over by the binder", func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] != ""
	})
	volume("reserved", "claimRef: {name: reserved, namespace: "+s.Namespace+"}")
	s.createClaim("reserved", class)
	s.AwaitClaim(s.Named("reserved"), "bind its volume", boundTo("reserved"))
	s.Apply(s.T, s.Namespace, named("named", claim(class, rightRef+", volumeName: available")))
	s.AwaitClaim(s.Named("named"), "bind its volume", boundTo("available"))

	backup, err := s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Get(s.T.Context(), "waiting", metav1.GetOptions{})
	s.Check(err)
	restore := cluster.Claim("restored", class)
	restore.Spec.Selector = backup.Spec.Selector
	_, err = s.Client.CoreV1().PersistentVolumeClaims(s.Namespace).Create(s.T.Context(), restore, metav1.CreateOptions{})
	s.Check(err)
	s.AwaitClaim(s.Named("restored"), "get a new volume", boundTo("pvc-"))

	s.startController()
	s.ApplySource("seed", plainSpec)
	s.awaitFilled("waiting")
}

func testClaimsThatGotPastAreTold(s scene) {
	stranger, address := sceneIn(s.T, s.Cluster), freeAddress(s.T)
	blank := named("blank", claim("csi", "dataSource: {}"))
	for _, in := range []scene{s, stranger} {
		_, err := s.Kubectl(s.T.Context(), blank, "create", "--validate=false", "--filename=-", "--namespace="+in.Namespace)
		s.Check(err)
	}
	gauge := func(dataSource, namespace, kind int) {
		s.T.Helper()
		const series = "volprime_ignored_source_claims{cause=%q} %d\n"
		s.awaitHTTP(address, "/metrics", 200, fmt.Sprintf(series, "dropped_data_source", dataSource), fmt.Sprintf(series, "dropped_namespace", namespace), fmt.Sprintf(series, "unknown_kind", kind))
	}
	warned := func(want string) func(context.Context) error {
		return func(ctx context.Context) error {
			events, err := s.Client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "type=Warning,reason=SourceIgnored"})
			if err != nil {
				return err
			}
			var got []string
			for _, event := range events.Items {
				got = append(got, event.InvolvedObject.Name)
			}
			if slices.Sort(got); strings.Join(got, " ") != want {
				return fmt.Errorf("there are warnings about %q, want %q", got, want)
			}
			return nil
		}
	}
	// These four are from before the policies.
	const old = "across alone data-set-0 misspelt"
	controller := s.startController("--http-endpoint=" + address)
	s.Eventually(s.T, "warnings", warned(old))
	gauge(2, 1, 1)

	// A source that follows its claim settles the doubt.
	s.ApplySource("seed", plainSpec)
	s.AwaitEvent("blank", "Create it again with dataSourceRef", "type=Warning")
	gauge(3, 1, 1)
	controller.stop()
	s.startController("--http-endpoint=" + address)
	gauge(3, 1, 1)
	s.MustKubectl(s.T, "label", "pvc", "blank", "volprime.io/check-source=false", "--namespace="+s.Namespace)
	gauge(2, 1, 1)

	// So does an entry of the catalog, once it serves the claim's namespace.
	stranger.applyEntry("{matchLabels: {tenant: 'yes'}}")
	s.Consistently(s.T, "one warning each", time.Second, warned("across alone blank data-set-0 misspelt"))
	s.MustKubectl(s.T, "label", "namespace", stranger.Namespace, "tenant=yes")
	stranger.AwaitEvent("blank", "Create it again with dataSourceRef", "type=Warning")
	gauge(3, 1, 1)
}

func TestASourceInAnotherNamespacePassesWhereTheGateIsOn(t *testing.T) {
	t.Parallel()
	newScene(t).expectAnswers(map[string]request{
		"misspelt": {claim("csi", misspeltRef), useKind},
		"claim":    {claim("csi", acrossRef), accepted}, "set": {statefulSet("csi", acrossRef), accepted}, "stranger": {claim("csi", strangersRef), accepted},
	}, create, apply, applyOnServer)
}
