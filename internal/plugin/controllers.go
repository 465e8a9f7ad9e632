package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
)

// An installation is a workload that runs the controller, alone or as a driver's sidecar.
type installation struct {
	resource         string
	workload         metav1.Object
	account, catalog string
}

// installations reads every Deployment and StatefulSet, as a driver's has no label of ours.
// With an error it still returns those that it found.
func (s *session) installations(ctx context.Context) (found []installation, err error) {
	deployments, err := listAll[*appsv1.Deployment](ctx, "", s.client.AppsV1().Deployments(metav1.NamespaceAll).List)
	for _, deployment := range deployments {
		found = append(found, installationsIn("deployment", deployment, &deployment.Spec.Template)...)
	}
	sets, setsErr := listAll[*appsv1.StatefulSet](ctx, "", s.client.AppsV1().StatefulSets(metav1.NamespaceAll).List)
	for _, set := range sets {
		found = append(found, installationsIn("statefulset", set, &set.Spec.Template)...)
	}
	return found, cmp.Or(err, setsErr)
}

// installationsIn tells the controller's container by its command line: a driver's may have flags of the same names.
func installationsIn(resource string, workload metav1.Object, pod *corev1.PodTemplateSpec) (found []installation) {
	marked := workload.GetLabels()["app.kubernetes.io/name"] == "volprime" || metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.GroupName+"/worker-image")
	for _, container := range pod.Spec.Containers {
		args := slices.Concat(container.Command, container.Args)
		ours := marked || container.Name == "volprime" || strings.Contains(container.Image, "volprime")
		if ours && slices.Contains(args, "controller") && flagValue(args, "--worker-image") != "" {
			catalog := expand(flagValue(args, "--catalog-namespace"), container.Env, workload.GetNamespace())
			found = append(found, installation{resource, workload, cmp.Or(pod.Spec.ServiceAccountName, "default"), cmp.Or(catalog, v1alpha1.DefaultCatalogNamespace)})
		}
	}
	return found
}

// flagValue returns the last value that a flag is given, which is the one that counts.
func flagValue(args []string, flag string) (value string) {
	for i, arg := range args {
		if after, found := strings.CutPrefix(arg, flag+"="); found {
			value = after
		} else if arg == flag && i+1 < len(args) {
			value = args[i+1]
		}
	}
	return value
}

// expand replaces each $(VARIABLE) whose value is literal, or is the pod's namespace.
func expand(arg string, env []corev1.EnvVar, namespace string) string {
	for _, variable := range slices.Backward(env) {
		switch from := variable.ValueFrom; {
		case from == nil:
			arg = strings.ReplaceAll(arg, "$("+variable.Name+")", variable.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			arg = strings.ReplaceAll(arg, "$("+variable.Name+")", namespace)
		}
	}
	return arg
}

// catalogsOf returns the catalog namespaces that could be made out, each once.
func catalogsOf(installations []installation) (names []string) {
	for _, i := range installations {
		if !strings.Contains(i.catalog, "$(") && !slices.Contains(names, i.catalog) {
			names = append(names, i.catalog)
		}
	}
	return names
}
