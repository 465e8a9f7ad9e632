package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/utils/ptr"

	"github.com/volprime/volprime/api/v1alpha1"
)

const (
	fieldManager = "kubectl-volprime"
	archiveNote  = "Note: the archive is written as one file. To extract it, pass --unpack Archive."
)

var (
	claimResource = corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims")
	archiveName   = regexp.MustCompile(`(?i)\.(tar(\.[a-z0-9]+)?|tgz|zip)(\?|$)`)
	shortModes    = map[string]string{"RWO": "ReadWriteOnce", "ROX": "ReadOnlyMany", "RWX": "ReadWriteMany", "RWOP": "ReadWriteOncePod"}
)

type creator struct {
	*session
	itemFlags
	output                          output
	size, class, volumeMode, dryRun string
	accessModes                     []string
	fillImmediately, cache          bool
	// sourceFlag is one that was given, and that only a new source takes.
	sourceFlag string
}

func (s *session) createCommand() *cobra.Command {
	c := &creator{session: s}
	cmd := &cobra.Command{
		Use:   "create NAME --from URL|SOURCE",
		Short: "Create a claim from a URL, or from a source that exists",
		Example: `  kubectl volprime create site --unpack Archive \
      --from https://example.com/site.tar.gz
  kubectl volprime create data --from s3://bucket/data/ --secret aws --cache
  kubectl volprime create more --from vsrc/data
  kubectl volprime create db --from cvsrc/shop
  kubectl volprime create model --size 20Gi --from hf://owner/name@v2 \
      --dry-run=client -o yaml`,
		Args: oneClaim, ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	flags.StringVar(&c.from, "from", "", "an https, s3, gs, oci, hf or git+https `URL`, or vsrc/NAME or cvsrc/NAME")
	c.addFlags(cmd)
	flags.BoolVar(&c.cache, "cache", false, "download once, for all claims of the source")
	flags.StringVar(&c.secret, "secret", "", "`NAME` of the Secret with the credentials")
	flags.StringVar(&c.endpoint, "endpoint", "", "`URL` of another S3 or GCS store, or Hub")
	flags.StringVar(&c.region, "region", "", "`REGION` of an S3 bucket")
	flags.BoolVar(&c.plainHTTP, "plain-http", false, "talk to an OCI registry without TLS")
	limit := addTimeout(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		for _, name := range []string{"cache", "unpack", "path", "sha256", "secret", "include", "exclude", "endpoint", "region", "plain-http"} {
			if flags.Changed(name) {
				c.sourceFlag = name
			}
		}
		return limit.run(cmd.Context(), func(ctx context.Context) error { return c.run(ctx, args[0]) })
	}
	complete(cmd, "from", func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if !namesSource(typed) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return s.completeSources(cmd, nil, typed)
	})
	return cmd
}

// addFlags adds those that upload takes too.
func (c *creator) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&c.size, "size", "auto", "`SIZE` of the volume, such as 10Gi; auto measures the data")
	flags.StringVar(&c.unpack, "unpack", "", "`HOW`: None, Archive, Decompress or DiskImage")
	flags.StringVar(&c.path, "path", "", "`PATH` in the volume at which the data lands")
	flags.StringVar(&c.sha256, "sha256", "", "`DIGEST` that a single file must have")
	flags.StringArrayVar(&c.include, "include", nil, "keep only the files that match such a `GLOB`")
	flags.StringArrayVar(&c.exclude, "exclude", nil, "drop the files that match such a `GLOB`")
	flags.StringVar(&c.class, "storage-class", "", "`NAME` of the class (default the cluster's)")
	flags.StringSliceVar(&c.accessModes, "access-mode", []string{"RWO"}, "`MODE`: RWO, ROX, RWX, RWOP, or in full")
	flags.StringVar(&c.volumeMode, "volume-mode", "", "`MODE`: Filesystem or Block")
	flags.BoolVar(&c.fillImmediately, "fill-immediately", false, "do not wait for a pod to use the claim")
	flags.StringVar(&c.dryRun, "dry-run", "none", "`WHERE` to only try: none, client or server")
	c.output = addOutput(cmd, "name")
	flags.StringVar(&c.class, "class", "", "short for --storage-class `NAME`")
	complete(cmd, "storage-class", c.completeClasses)
	complete(cmd, "class", c.completeClasses)
	complete(cmd, "unpack", choices("None", "Archive", "Decompress", "DiskImage"))
	complete(cmd, "access-mode", choices("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"))
	complete(cmd, "volume-mode", choices("Filesystem", "Block"))
	complete(cmd, "dry-run", choices("none", "client", "server"))
}

func (c *creator) auto() bool { return strings.EqualFold(c.size, "auto") }

// check finds what is wrong with the claim's name, or with the flags that say how to go about it.
func (c *creator) check(name string) (printer printers.ResourcePrinter, err error) {
	switch problems := validation.IsDNS1123Subdomain(name); {
	case c.prefix != v1alpha1.GroupName:
		return nil, fmt.Errorf("this command makes a VolumeSource, which only %s serves, so it takes no --prefix", v1alpha1.GroupName)
	case len(problems) > 0:
		return nil, fmt.Errorf("%q cannot name a claim: use at most 253 lower-case letters, digits, hyphens and dots", name)
	}
	if c.dryRun, err = oneOf("dry-run", c.dryRun, "none", "client", "server"); err != nil {
		return nil, err
	}
	return c.output.printer()
}

func (c *creator) run(ctx context.Context, name string) error {
	printer, err := c.check(name)
	if err != nil {
		return err
	}
	objects, err := c.create(ctx, name)
	if err != nil {
		return err
	}
	if c.unpack == "" && !namesSource(c.from) && archiveName.MatchString(c.from) && !strings.EqualFold(c.volumeMode, "Block") {
		paragraph(c.ErrOut, "", "  ", archiveNote)
	}
	return c.print(printer, objects)
}

func (c *creator) print(printer printers.ResourcePrinter, objects []made) error {
	if c.output.format() == "json" {
		return printValue(c.session, printer, listOf(objects))
	}
	suffix := map[string]string{"client": " (dry run)", "server": " (server dry run)"}[c.dryRun]
	for _, object := range objects {
		line := strings.ToLower(object.GroupVersionKind().GroupKind().String()) + "/" + object.GetName()
		switch {
		case printer != nil:
			if err := printer.PrintObj(object.Unstructured, c.Out); err != nil {
				return err
			}
		case c.output.format() == "name":
			fmt.Fprintln(c.Out, line)
		default:
			fmt.Fprintln(c.Out, line, object.result+suffix)
		}
	}
	return nil
}

// create returns the objects that it made. In a client's dry run they name a namespace only if -n does.
func (c *creator) create(ctx context.Context, name string) ([]made, error) {
	if c.from == "" {
		return nil, errors.New("create needs --from, with a URL, vsrc/NAME or cvsrc/NAME")
	}
	claim, err := c.claim(metav1.ObjectMeta{Name: name, Namespace: *c.config.Namespace})
	if err != nil {
		return nil, err
	}
	if namesSource(c.from) {
		kind, source, _ := strings.Cut(c.from, "/")
		switch {
		case len(validation.IsDNS1123Subdomain(source)) > 0:
			return nil, fmt.Errorf("--from must have a source's name after %s/, but has %q", kind, source)
		case c.sourceFlag != "":
			return nil, fmt.Errorf("--%s shapes a new source, but --from names one that exists", c.sourceFlag)
		}
		claim.Spec.DataSourceRef.Kind, claim.Spec.DataSourceRef.Name = sourceKindOf(kind), source
		return c.submitClaim(ctx, claim)
	}
	item, err := c.item()
	if err != nil {
		return nil, err
	}
	source, err := c.sourceOf(claim, item)
	if err != nil {
		return nil, err
	}
	if c.auto() && c.dryRun != "none" {
		return nil, errors.New("a dry run needs --size, such as 10Gi: only a source that is in the cluster can be measured")
	}
	return c.submit(ctx, source, claim)
}

func (c *creator) sourceOf(claim *corev1.PersistentVolumeClaim, item v1alpha1.Item) (made, error) {
	source := &v1alpha1.VolumeSource{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: v1alpha1.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.DataSourceRef.Name, Namespace: claim.Namespace}, Spec: v1alpha1.VolumeSourceSpec{Items: []v1alpha1.Item{item}},
	}
	block := isBlock(claim)
	if block && c.auto() && item.Unpack == "" {
		// A Block claim takes this for granted, but measuring does not know of the claim.
		source.Spec.Items[0].Unpack = v1alpha1.UnpackDiskImage
	}
	if c.cache {
		source.Spec.Cache = &v1alpha1.Cache{}
	}
	if err := source.Spec.Validate(); err != nil {
		return made{}, fmt.Errorf("the source would be invalid: %w", err)
	}
	if block {
		if err := source.Spec.ValidateBlock(); err != nil {
			return made{}, fmt.Errorf("a Block volume takes one file, but %w", err)
		}
	}
	return manifestOf(source)
}

// claim returns a claim of the VolumeSource of its own name. With --size auto it has no size yet.
func (c *creator) claim(meta metav1.ObjectMeta) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}, ObjectMeta: meta,
		Spec: corev1.PersistentVolumeClaimSpec{
			DataSourceRef: &corev1.TypedObjectReference{APIGroup: ptr.To(v1alpha1.GroupName), Kind: v1alpha1.Kind, Name: meta.Name},
		},
	}
	if !c.auto() {
		size, err := resource.ParseQuantity(c.size)
		if _, whole := size.AsInt64(); err != nil || size.Sign() <= 0 || !whole && strings.HasSuffix(c.size, "m") {
			return nil, fmt.Errorf("--size must be auto, or a size such as 500Mi or 10Gi, but is %q", c.size)
		}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	}
	for _, name := range c.accessModes {
		mode, err := oneOf("access-mode", cmp.Or(shortModes[strings.ToUpper(name)], name), corev1.ReadWriteOnce, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOncePod)
		if err != nil {
			return nil, err
		}
		claim.Spec.AccessModes = append(claim.Spec.AccessModes, mode)
	}
	if c.volumeMode != "" {
		mode, err := oneOf("volume-mode", c.volumeMode, corev1.PersistentVolumeFilesystem, corev1.PersistentVolumeBlock)
		if err != nil {
			return nil, err
		}
		claim.Spec.VolumeMode = &mode
	}
	if c.class != "" {
		claim.Spec.StorageClassName = &c.class
	}
	if c.fillImmediately {
		claim.Annotations = map[string]string{c.prefix.FillImmediately(): "true"}
	}
	return claim, nil
}
