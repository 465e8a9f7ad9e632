package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/spf13/pflag"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	logsapi "k8s.io/component-base/logs/api/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/version"
	"github.com/volprime/volprime/internal/volumesource"
	"github.com/volprime/volprime/populator"
)

// controllerFlags are spelled as external-provisioner's, where it has them.
type controllerFlags struct {
	workerImage, workerDefaults string
	catalog                     string

	kubeconfig, master string
	qps                float32
	burst              int

	httpEndpoint, metricsPath string
	pprof                     bool

	elect       bool
	election    populator.LeaderElection
	leaseLabels []string

	// tuning has the fields that options takes over.
	tuning  populator.Options
	logging *logsapi.LoggingConfiguration
}

func (f *controllerFlags) addTo(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&f.workerImage, "worker-image", "", "volprime `IMAGE` that workers run (required)")
	flags.StringVar(&f.workerDefaults, "worker-defaults", "", "YAML or JSON `FILE` of settings for every worker")
	flags.StringVar(&f.catalog, "catalog-namespace", v1alpha1.DefaultCatalogNamespace, "`NAMESPACE` of the Secrets, pods and golden volumes of ClusterVolumeSources")

	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `FILE` (default $KUBECONFIG, then the pod's account)")
	flags.StringVar(&f.master, "master", "", "`URL` of the API server, in place of the kubeconfig's")
	flags.Float32Var(&f.qps, "kube-api-qps", 0, "most requests a second to the API server; 0 is no limit")
	flags.IntVar(&f.burst, "kube-api-burst", rest.DefaultBurst, "most requests at once above --kube-api-qps")

	t := &f.tuning
	flags.StringVar(&t.CSIAddress, "csi-address", "", "serve only the claims of the CSI driver at this `SOCKET`")
	flags.StringVar(&t.Provisioner, "provisioner", "", "serve only the claims of the provisioner `NAME`")
	flags.IntVar(&t.Workers, "worker-threads", populator.DefaultWorkers, "claims reconciled at once; fills do not count")
	flags.IntVar(&t.MaxConcurrent, "max-concurrent-populations", 0, "most claims that provision or fill at once; 0 is no limit")
	flags.IntVar(&t.MaxConcurrentPerNamespace, "max-concurrent-populations-per-namespace", 0, "the same, for each namespace")
	flags.StringSliceVar(&t.CopyLabels, "copy-labels", nil, "labels of a claim that its temporaries get, as `KEY,...`; a key may end in *")
	flags.DurationVar(&t.Timeout, "timeout", populator.DefaultTimeout, "limit on each call to the API server or the driver")
	flags.DurationVar(&t.RetryIntervalStart, "retry-interval-start", populator.DefaultRetryIntervalStart, "wait after a failed attempt, which doubles each time")
	flags.DurationVar(&t.RetryIntervalMax, "retry-interval-max", populator.DefaultRetryIntervalMax, "longest wait between attempts")

	e := &f.election
	flags.BoolVar(&f.elect, "leader-election", false, "let one replica work at a time")
	flags.StringVar(&e.Namespace, "leader-election-namespace", "", "`NAMESPACE` of the Lease (default the pod's)")
	flags.DurationVar(&e.LeaseDuration, "leader-election-lease-duration", populator.DefaultLeaseDuration, "longest pause in work when the leader dies")
	flags.DurationVar(&e.RenewDeadline, "leader-election-renew-deadline", populator.DefaultRenewDeadline, "how long a leader that cannot renew goes on")
	flags.DurationVar(&e.RetryPeriod, "leader-election-retry-period", populator.DefaultRetryPeriod, "how often the Lease is renewed or tried for")
	flags.StringSliceVar(&f.leaseLabels, "leader-election-labels", nil, "labels for the Lease, as `KEY:VALUE,...`")

	flags.StringVar(&f.httpEndpoint, "http-endpoint", "", "`ADDRESS` for metrics, /healthz and /readyz, such as :8080 (default none)")
	flags.StringVar(&f.metricsPath, "metrics-path", "/metrics", "`PATH` of the metrics")
	flags.BoolVar(&f.pprof, "enable-pprof", false, "also serve /debug/pprof/")

	f.logging = logsapi.NewLoggingConfiguration()
	logsapi.AddFlags(f.logging, flags)
	// These need an alpha feature gate, which there is no flag to open.
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = strings.HasPrefix(flag.Usage, "[Alpha]") })
}

func (f *controllerFlags) validate() error {
	switch {
	case f.workerImage == "" || strings.ContainsFunc(f.workerImage, unicode.IsSpace) || strings.Contains(f.workerImage, "$"):
		return fmt.Errorf("--worker-image must name the volprime image, but is %q", f.workerImage)
	case f.tuning.CSIAddress != "" && f.tuning.Provisioner != "":
		return errors.New("--csi-address and --provisioner exclude each other")
	case len(validation.IsDNS1123Label(f.catalog)) > 0:
		return fmt.Errorf("--catalog-namespace must name a namespace, but is %q", f.catalog)
	case f.qps > 0 && f.burst < 1:
		return errors.New("--kube-api-burst must be at least 1")
	case !strings.HasPrefix(f.metricsPath, "/"):
		return fmt.Errorf("--metrics-path must start with /, but is %q", f.metricsPath)
	case f.pprof && f.httpEndpoint == "":
		return errors.New("--enable-pprof needs --http-endpoint")
	}
	if len(f.leaseLabels) > 0 {
		f.election.Labels = map[string]string{}
	}
	for _, label := range f.leaseLabels {
		key, value, found := strings.Cut(strings.Replace(label, "=", ":", 1), ":")
		if !found {
			return fmt.Errorf("--leader-election-labels takes KEY:VALUE, but has %q", label)
		}
		f.election.Labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return metavalidation.ValidateLabels(f.election.Labels, field.NewPath("--leader-election-labels")).ToAggregate()
}

func (f *controllerFlags) sidecar() bool {
	return f.tuning.CSIAddress != "" || f.tuning.Provisioner != ""
}

func (f *controllerFlags) worker() (volumesource.Worker, error) {
	worker := volumesource.Worker{Image: f.workerImage, Catalog: f.catalog}
	if f.workerDefaults == "" {
		return worker, nil
	}
	file, err := os.ReadFile(f.workerDefaults)
	if err != nil {
		return worker, fmt.Errorf("reading --worker-defaults: %w", err)
	}
	if worker.Defaults, err = volumesource.ParseDefaults(file); err != nil {
		return worker, fmt.Errorf("reading --worker-defaults %s: %w", f.workerDefaults, err)
	}
	return worker, nil
}

func (f *controllerFlags) options(worker volumesource.Worker) populator.Options {
	options, t := volumesource.Options(worker), f.tuning
	options.CSIAddress, options.Provisioner = t.CSIAddress, t.Provisioner
	options.Workers, options.MaxConcurrent, options.MaxConcurrentPerNamespace = t.Workers, t.MaxConcurrent, t.MaxConcurrentPerNamespace
	options.Timeout, options.RetryIntervalStart, options.RetryIntervalMax = t.Timeout, t.RetryIntervalStart, t.RetryIntervalMax
	options.CopyLabels = t.CopyLabels
	if f.elect {
		options.LeaderElection = &f.election
	}
	return options
}

// restConfig never falls back to ~/.kube/config: a controller should not start on whichever cluster that names.
func (f *controllerFlags) restConfig() (*rest.Config, error) {
	rules := &clientcmd.ClientConfigLoadingRules{
		ExplicitPath: f.kubeconfig, Precedence: filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar)),
	}
	overrides := &clientcmd.ConfigOverrides{}
	overrides.ClusterInfo.Server = f.master
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("there is no cluster to work on: outside a pod, pass --kubeconfig FILE")
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent, config.QPS = "volprime/"+version.String(), -1
	if f.qps > 0 {
		// All clients share it.
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(f.qps, f.burst)
	}
	return config, nil
}
