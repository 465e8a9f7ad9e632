package plugin

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/lifecycle"
)

// verdict is how a finding stands. Only a problem fails the command.
type verdict string

const (
	verdictOK      verdict = "ok"
	verdictWarning verdict = "warning"
	verdictProblem verdict = "problem"
	verdictUnknown verdict = "unknown"
)

type finding struct {
	Status verdict `json:"status"`
	// Object is as kubectl takes it, such as pvc/data.
	Object    string `json:"object,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Size      string `json:"size,omitempty"`
	advice
}

func say(status verdict, message string) finding {
	return finding{Status: status, advice: advice{Message: plain(message)}}
}

func about(status verdict, resource string, object metav1.Object, message, command string) finding {
	f := finding{Status: status, Object: resource + "/" + object.GetName(), Namespace: object.GetNamespace(), advice: advice{plain(message), command}}
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		if f.Size = requested(object); !object.Status.Capacity.Storage().IsZero() {
			f.Size = object.Status.Capacity.Storage().String()
		}
	case *corev1.PersistentVolume:
		f.Size = object.Spec.Capacity.Storage().String()
	}
	return f
}

type check struct {
	Name     string    `json:"name"`
	Findings []finding `json:"findings"`
	title    string
}

// diagnosis is all that doctor says. Its JSON is what -o prints.
type diagnosis struct {
	metav1.TypeMeta `json:",inline"`
	// Namespace is empty if all were looked at.
	Namespace string   `json:"namespace,omitempty"`
	Checks    []check  `json:"checks"`
	Unseen    []string `json:"unseen,omitempty"`
}

// doctor examines the claims of one namespace, or of all.
type doctor struct {
	*reader
	scope       string
	all         []*corev1.PersistentVolumeClaim
	populations []*population
	// allVolumes is nil if they cannot be listed.
	allVolumes []*corev1.PersistentVolume
	volumesErr error
	// installed and catalogs are set by findCatalogs. catalogGuessed says that no controller's flag could be read.
	installed      []installation
	catalogs       []string
	catalogGuessed bool
}

func (s *session) doctorCommand() *cobra.Command {
	var allNamespaces bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and look for leftovers and empty volumes",
		Long: `Check the installation, and look for leftovers and empty volumes. It changes
nothing. Without -n it looks in every namespace, if you may. The exit status is
1 if it finds a problem.`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutput(cmd, "wide")
	cmd.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "look in every namespace, or fail")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		printer, err := output.printer()
		if err != nil {
			return err
		}
		d, err := s.diagnose(cmd.Context(), allNamespaces)
		if err != nil {
			return err
		}
		if printer == nil {
			d.print(s.Out)
		} else if err := printValue(s, printer, d); err != nil {
			return err
		}
		return d.problems()
	}
	return cmd
}

func (s *session) diagnose(ctx context.Context, allNamespaces bool) (*diagnosis, error) {
	err := s.connect()
	if err != nil {
		return nil, err
	}
	d := &doctor{reader: s.newReader()}
	if !allNamespaces {
		d.scope = *s.config.Namespace
	}
	if d.all, err = s.claims(ctx, d.scope); apierrors.IsForbidden(err) && d.scope == metav1.NamespaceAll && !allNamespaces {
		s.saw("namespaces other than "+s.namespace, err)
		d.scope = s.namespace
		d.all, err = s.claims(ctx, d.scope)
	}
	if err != nil {
		return nil, fmt.Errorf("listing claims%s: %w", where(d.scope), err)
	}
	d.allVolumes, d.volumesErr = d.listVolumes(ctx)
	for _, claim := range d.all {
		if s.touched(claim) || lifecycle.NamesCustomSource(claim) {
			if p := d.population(ctx, claim); p.ours {
				d.populations = append(d.populations, p)
			}
		}
	}
	readyMade := s.prefix == v1alpha1.GroupName
	if readyMade {
		d.findCatalogs(ctx)
	}
	result := &diagnosis{TypeMeta: outputKind("Diagnosis"), Namespace: d.scope}
	for _, c := range []struct {
		name, title string
		run         func(context.Context) []finding
		applies     bool
	}{
		{"controller", "Controller", d.controller, true},
		{"policies", "Admission policies", d.policies, readyMade},
		{"catalog", "Catalog", d.catalog, readyMade},
		{"classes", "StorageClasses", d.classes, true},
		{"sources", "Sources that need attention", d.sources, readyMade},
		{"stuck", "Populations that need attention", d.stuck, true},
		{"revisions", "Sources whose claims differ", d.revisions, true},
		{"leftovers", "Leftovers", d.leftovers, true},
		{"unfinished", "Unfinished volumes that were kept", d.unfinished, true},
		{"empty", "Claims that came up empty", d.empty, true},
		{"statefulSets", "Claims that a StatefulSet seems to have left behind", d.leftBehind, true},
	} {
		if !c.applies {
			continue
		}
		findings := c.run(ctx)
		if len(findings) == 0 {
			findings = []finding{say(verdictOK, "none"+where(d.scope))}
		}
		result.Checks = append(result.Checks, check{Name: c.name, title: c.title, Findings: findings})
	}
	result.Unseen = s.unseen
	return result, nil
}

func (d *diagnosis) problems() error {
	count := 0
	for _, c := range d.Checks {
		for _, f := range c.Findings {
			if f.Status == verdictProblem {
				count++
			}
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("problems found: %d", count)
}

func (d *diagnosis) print(out io.Writer) {
	for i, c := range d.Checks {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, c.title)
		for _, f := range c.Findings {
			subject := f.Object
			if details := join(", ", f.Size, prefixed("in ", f.Namespace)); details != "" {
				subject += " (" + details + ")"
			}
			advice{join(": ", subject, f.Message), f.Command}.print(out, fmt.Sprintf("  %-8s ", f.Status), "           ")
		}
	}
}
