package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
	"github.com/volprime/volprime/internal/state"
)

// session is one run of the plugin: its flags, its clients, and what it could not see.
type session struct {
	genericiooptions.IOStreams
	version              string
	config               *genericclioptions.ConfigFlags
	prefix               state.Prefix
	temporariesNamespace string

	// These are set by connect.
	namespace string
	client    kubernetes.Interface
	dynamic   dynamic.Interface

	// catalogName is set by catalogNamespace.
	catalogName string

	// unseen has a line for each kind of thing that could not be read. The first said have been printed.
	unseen []string
	said   int
}

func (s *session) connect() error {
	config, err := s.config.ToRESTConfig()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if s.namespace, _, err = s.config.ToRawKubeConfigLoader().Namespace(); err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	// Requests are made one at a time, which is limit enough.
	config.QPS, config.UserAgent = -1, "kubectl-volprime/"+s.version
	if s.client, err = kubernetes.NewForConfig(config); err == nil {
		s.dynamic, err = dynamic.NewForConfig(config)
	}
	return err
}

// saw reports whether a request succeeded. If it failed for any reason but absence, that is noted for the user.
func (s *session) saw(what string, err error) bool {
	if err == nil || apierrors.IsNotFound(err) {
		return err == nil
	}
	why := plain(err.Error())
	if apierrors.IsForbidden(err) {
		why = "you have no access"
	}
	if note := what + ": " + why; !slices.Contains(s.unseen, note) {
		s.unseen = append(s.unseen, note)
	}
	return false
}

func (s *session) sayUnseen() {
	for _, note := range s.unseen[s.said:] {
		paragraph(s.ErrOut, "", "  ", "Could not see "+note)
	}
	s.said = len(s.unseen)
}

// listAll lists in pages, with a typed client's List method.
func listAll[T metav1.Object, L runtime.Object](ctx context.Context, selector string, list func(context.Context, metav1.ListOptions) (L, error)) ([]T, error) {
	var items []T
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(object runtime.Object) error {
		item, ok := object.(T)
		if !ok {
			return fmt.Errorf("the list holds a %T", object)
		}
		items = append(items, item)
		return nil
	})
	return items, err
}

func (s *session) claims(ctx context.Context, namespace string) ([]*corev1.PersistentVolumeClaim, error) {
	return listAll[*corev1.PersistentVolumeClaim](ctx, "", s.client.CoreV1().PersistentVolumeClaims(namespace).List)
}

var errNoClaim = errors.New("not found")

// claimName reads an argument that is NAME or pvc/NAME.
func claimName(argument string) (string, error) {
	kind, name, qualified := strings.Cut(argument, "/")
	if !qualified {
		name = argument
	} else if !slices.Contains([]string{"pvc", "persistentvolumeclaim", "persistentvolumeclaims"}, strings.ToLower(kind)) {
		return "", fmt.Errorf("%q is not a claim: give NAME or pvc/NAME, and the namespace with -n", argument)
	}
	return name, nil
}

// openClaim connects, and reads the claim that an argument names.
func (s *session) openClaim(ctx context.Context, argument string) (*corev1.PersistentVolumeClaim, error) {
	name, err := claimName(argument)
	if err != nil {
		return nil, err
	}
	if err := s.connect(); err != nil {
		return nil, err
	}
	claim, err := s.client.CoreV1().PersistentVolumeClaims(s.namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("claim %q %w in namespace %s", name, errNoClaim, s.namespace)
	} else if err != nil {
		return nil, fmt.Errorf("reading claim %q: %w", name, err)
	}
	if owner := claim.Annotations[s.prefix.Claim()]; owner != "" && s.roleOf(claim) == roleTemporary && !lifecycle.NamesCustomSource(claim) {
		return nil, fmt.Errorf("%s is the temporary claim of %s; name that one", name, owner)
	}
	return claim, nil
}

// watchClaims sends the claims that exist, and then each change, also across lost connections, until ctx ends.
func (s *session) watchClaims(ctx context.Context, namespace, fieldSelector string) <-chan watch.Event {
	source := cache.NewFilteredListWatchFromClient(s.client.CoreV1().RESTClient(), "persistentvolumeclaims", namespace,
		func(options *metav1.ListOptions) { options.FieldSelector = fieldSelector })
	_, _, watcher, _ := watchtools.NewIndexerInformerWatcher(source, &corev1.PersistentVolumeClaim{})
	context.AfterFunc(ctx, watcher.Stop)
	return watcher.ResultChan()
}

// kubectl writes a command that reaches the same cluster as this one, quoted for a shell.
func (s *session) kubectl(namespace string, args ...string) string {
	words := append([]string{"kubectl"}, args...)
	if args[0] == "volprime" && s.prefix != v1alpha1.GroupName {
		words = append(words, "--prefix", string(s.prefix))
	}
	for _, flag := range [][2]string{{"-n", namespace}, {"--context", *s.config.Context}, {"--kubeconfig", *s.config.KubeConfig}} {
		if flag[1] != "" {
			words = append(words, flag[:]...)
		}
	}
	for i, word := range words {
		words[i] = shellQuote(word)
	}
	return strings.Join(words, " ")
}

// quietly returns a copy of the session, for looks at which what the user may not see is worth no note.
func (s *session) quietly() *session {
	quiet := *s
	quiet.unseen = nil
	return &quiet
}
