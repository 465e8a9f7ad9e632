package volumesource

import (
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/volprime/volprime/api/v1alpha1"
)

// This file holds a source's own pods, which look at the origin or at a golden volume and fill nothing.

const claimsDir = "/run/volprime/claims"

// Look says how a pod looks at the origin.
type Look struct {
	// Block resolves the items as for a Block claim.
	Block bool
	// Measure finds the exact size, and reads an archive through if it must.
	Measure bool
	// BlockClaims names the Block claims among those that items copy.
	BlockClaims map[string]bool
}

// ResolvePod returns the pod that asks the origin what it has now.
func (w Worker) ResolvePod(source *Source, look Look) (*corev1.Pod, error) {
	pod := w.program(&source.Spec, "resolve", "resolve")
	container := &pod.Spec.Containers[0]
	if look.Block {
		container.Args = append(container.Args, "--block")
	}
	if look.Measure {
		container.Args = append(container.Args, "--measure", "--claims", claimsDir)
		for i, item := range source.Spec.Items {
			if from := item.PersistentVolumeClaim; from != nil {
				w.read(pod, inputVolume+"-"+strconv.Itoa(i), from.Name, path.Join(claimsDir, strconv.Itoa(i)), look.BlockClaims[from.Name])
			}
		}
	}
	return pod, w.giveSource(pod, &source.Spec)
}

// SurveyPod returns the pod that tells the size and the fingerprint of a golden volume. length is 0 unless that is a Block volume.
func (w Worker) SurveyPod(source *Source, golden v1alpha1.GoldenVolume, length int64) *corev1.Pod {
	args := []string{"survey", "--target", targetPath(length > 0)}
	if length > 0 {
		args = append(args, "--length", strconv.FormatInt(length, 10))
	}
	pod := w.program(source.readerOf(&golden), "survey", args...)
	w.read(pod, inputVolume, golden.ClaimName, targetPath(length > 0), length > 0)
	return pod
}
