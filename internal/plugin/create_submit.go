package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/volprime/volprime/api/v1alpha1"
)

// made is an object that create made or would make, and the word for that.
type made struct {
	*unstructured.Unstructured
	result string
}

func manifestOf(object runtime.Object) (made, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	delete(content, "status")
	return made{&unstructured.Unstructured{Object: content}, "created"}, err
}

func (c *creator) createOptions(trial bool) metav1.CreateOptions {
	if trial || c.dryRun == "server" {
		return metav1.CreateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}}
	}
	return metav1.CreateOptions{FieldManager: fieldManager}
}

// submit creates a new source and its claim, or neither. A source that is already there as it should be is used as it is.
func (c *creator) submit(ctx context.Context, source made, claim *corev1.PersistentVolumeClaim) (_ []made, err error) {
	if c.dryRun == "client" {
		manifest, err := manifestOf(claim)
		return []made{source, manifest}, err
	}
	if err := c.tryClaim(ctx, claim); err != nil {
		return nil, err
	}
	// Measuring can take long enough for a user to give up.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if source, err = c.createSource(ctx, source); err != nil {
		return nil, err
	}
	defer func() {
		if stop(); err != nil && source.result == "created" && c.dryRun == "none" {
			err = errors.Join(err, c.takeBack(context.WithoutCancel(ctx), source))
		}
	}()
	stored, err := decodeSource(source.Unstructured)
	if err != nil {
		return nil, err
	}
	created, err := c.createClaim(ctx, stored, claim)
	return []made{source, created}, err
}

// takeBack deletes a source, and gives one with a cache time to go, so that the command can be run again.
func (c *creator) takeBack(ctx context.Context, source made) error {
	sources := c.sourcesOf(v1alpha1.Kind, c.namespace)
	err := sources.Delete(ctx, source.GetName(), *metav1.NewPreconditionDeleteOptions(string(source.GetUID())))
	if err == nil {
		err = wait.PollUntilContextTimeout(ctx, askInterval, silence, true, func(ctx context.Context) (bool, error) {
			now, err := sources.Get(ctx, source.GetName(), metav1.GetOptions{})
			return err == nil && now.GetUID() != source.GetUID(), err
		})
	}
	if err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return fmt.Errorf("removing the source again: %w", err)
}

// submitClaim creates a claim of a source that exists.
func (c *creator) submitClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) ([]made, error) {
	if c.dryRun == "client" && !c.auto() {
		manifest, err := manifestOf(claim)
		return []made{manifest}, err
	}
	stored, err := c.openSource(ctx, c.from)
	if err != nil {
		return nil, err
	}
	if c.dryRun == "none" {
		if err := c.tryClaim(ctx, claim); err != nil {
			return nil, err
		}
	}
	created, err := c.createClaim(ctx, stored, claim)
	return []made{created}, err
}

// tryClaim finds what would refuse the claim, before anything is made or measured. Without a size that is only its name.
func (c *creator) tryClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	err := c.connect()
	if err != nil {
		return err
	}
	claims := c.client.CoreV1().PersistentVolumeClaims(c.namespace)
	if !c.auto() {
		_, err = claims.Create(ctx, claim, c.createOptions(true))
	} else if _, err = claims.Get(ctx, claim.Name, metav1.GetOptions{}); err == nil {
		err = apierrors.NewAlreadyExists(claimResource.GroupResource(), claim.Name)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("creating the claim: %w", err)
	}
	return nil
}

func (c *creator) createSource(ctx context.Context, source made) (made, error) {
	sources := c.sourcesOf(v1alpha1.Kind, c.namespace)
	stored, err := sources.Create(ctx, source.Unstructured, c.createOptions(false))
	if apierrors.IsAlreadyExists(err) {
		existing, getErr := sources.Get(ctx, source.GetName(), metav1.GetOptions{})
		if getErr == nil && existing.GetDeletionTimestamp() == nil && equality.Semantic.DeepEqual(existing.Object["spec"], source.Object["spec"]) {
			return made{existing, "unchanged"}, nil
		}
	}
	if apierrors.IsNotFound(err) {
		return made{}, fmt.Errorf("the cluster knows no VolumeSource, so volprime is not installed: %w", err)
	} else if err != nil {
		return made{}, fmt.Errorf("creating the source: %w", err)
	}
	return made{stored, "created"}, nil
}

func (c *creator) createClaim(ctx context.Context, of *storedSource, claim *corev1.PersistentVolumeClaim) (made, error) {
	if c.auto() {
		size, err := c.sizeFor(ctx, of, claim, c.dryRun == "none")
		if err != nil {
			return made{}, fmt.Errorf("choosing a size, as there is no --size: %w", err)
		}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: size}
	}
	manifest, err := manifestOf(claim)
	if err != nil || c.dryRun == "client" {
		return manifest, err
	}
	if manifest.Unstructured, err = c.dynamic.Resource(claimResource).Namespace(c.namespace).Create(ctx, manifest.Unstructured, c.createOptions(false)); err != nil {
		return made{}, fmt.Errorf("creating the claim: %w", err)
	}
	return manifest, nil
}
