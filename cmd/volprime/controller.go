package main

import (
	"context"
	"fmt"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // For --logging-format=json.
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/volprime/volprime/cleanup/statefulset"
	"github.com/volprime/volprime/internal/emptyclaim/reporter"
	"github.com/volprime/volprime/internal/sourcecache"
	"github.com/volprime/volprime/internal/version"
	"github.com/volprime/volprime/internal/volumesource"
	"github.com/volprime/volprime/populator"
)

func newControllerCommand() *cobra.Command {
	var flags controllerFlags
	cmd := &cobra.Command{
		Use:   "controller --worker-image IMAGE",
		Short: "Fill the claims that name a VolumeSource or a ClusterVolumeSource",
		Long: `Fill the claims that name a VolumeSource. With --csi-address or --provisioner it
is one driver's sidecar, and serves only that driver's claims.

It can be stopped at any moment: the next run takes up where it left off.`,
		Example: "  volprime controller --worker-image registry.example.com/volprime:" + version.String() + " --kubeconfig ./kubeconfig",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.validate(); err != nil {
				return err
			}
			if err := logsapi.ValidateAndApply(flags.logging, nil); err != nil {
				return fmt.Errorf("setting up logging: %w", err)
			}
			defer klog.Flush()
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			// A second signal ends the process at once.
			context.AfterFunc(ctx, stop)
			return runController(ctx, &flags)
		},
	}
	flags.addTo(cmd.Flags())
	return cmd
}

// newPlaceCommand is the init container of a worker whose source is too large for its pod's annotations.
func newPlaceCommand() *cobra.Command {
	return &cobra.Command{
		Use: volumesource.PlaceCommand + " DIR PIECE...", Hidden: true, Args: cobra.MinimumNArgs(2),
		RunE: func(_ *cobra.Command, args []string) error { return volumesource.Place(args[0], args[1:]) },
	}
}

func runController(ctx context.Context, flags *controllerFlags) error {
	worker, err := flags.worker()
	if err != nil {
		return err
	}
	config, err := flags.restConfig()
	if err != nil {
		return err
	}
	// A wrong flag is reported at once, also while the API server is away.
	if _, err := populator.New(config, flags.options(worker)); err != nil {
		return err
	}
	logger := klog.FromContext(ctx)
	logger.Info("Starting volprime", "version", version.String(), "workerImage", worker.Image)
	var running atomic.Pointer[populator.Populator]
	stopServing, err := serveHTTP(logger, flags, func() bool { return running.Load() != nil && running.Load().Ready() })
	if err != nil {
		return err
	}
	defer stopServing()

	groups, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	persist(ctx, func(ctx context.Context) (err error) {
		worker.PlatformAssignsIDs, err = volumesource.PlatformAssignsIDs(ctx, groups.RESTClient())
		return err
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // Being stopped is no failure.
	}

	caches, err := sourcecache.New(config, worker, flags.options(worker).CopyLabels)
	if err != nil {
		return err
	}
	worker.OnCopy = caches.CountCopy
	options := flags.options(worker)
	options.Metrics = legacyregistry.Registerer()
	emptyClaims, err := reporter.New(config)
	if err != nil {
		return err
	}
	options.Metrics.MustRegister(emptyClaims, caches.Metrics())
	options.WhileLeading = func(ctx context.Context) error {
		go emptyClaims.Run(ctx)
		go caches.Run(ctx)
		return lead(ctx, config, flags.sidecar())
	}
	p, err := populator.New(config, options)
	if err != nil {
		return err
	}
	running.Store(p)
	return p.Run(ctx)
}

// lead does the leader's work besides populating, until ctx ends.
func lead(ctx context.Context, config *rest.Config, sidecar bool) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("making a client: %w", err)
	}
	go persist(ctx, func(ctx context.Context) error {
		err := volumesource.Register(ctx, client)
		if apierrors.IsForbidden(err) {
			klog.FromContext(ctx).V(2).Info("Doing without a VolumePopulator object", "cause", err.Error())
			return nil
		}
		return err
	})
	if sidecar {
		<-ctx.Done()
		return nil
	}
	reclaimer, err := statefulset.New(config, statefulset.Options{Prefix: volumesource.Prefix})
	if err != nil {
		return err
	}
	return reclaimer.Run(ctx)
}

// persist makes a request until it succeeds or ctx ends.
func persist(ctx context.Context, request func(context.Context) error) {
	for delay := 250 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, populator.DefaultTimeout)
		err := request(attempt)
		cancel()
		if err == nil || ctx.Err() != nil {
			return
		}
		klog.FromContext(ctx).Error(err, "A request failed; will try again")
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}
