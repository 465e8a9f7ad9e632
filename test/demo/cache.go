package main

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/test/cluster"
)

func (d *demo) cache(ctx context.Context) error {
	d.heading("5. Fill three claims from one download")
	claims := []string{"model-1", "model-2", "model-3"}
	manifests, digests := cluster.Source("model", "items:\n- http: {url: \"http://"+webAddress+"/model.bin\"}\ncache: {}"), ""
	for _, name := range claims {
		manifests += claimManifest(name, "model")
		digests += fmt.Sprintf("%x  /%s/model.bin\n", sha256.Sum256(model), name)
	}
	if err := d.kubectl(ctx, manifests, "apply -f -"); err != nil {
		return err
	}
	for _, command := range []string{"wait pvc/model-1 pvc/model-2 pvc/model-3 --for=condition=volprime.io/Populated --timeout=3m", "get volumesource/model"} {
		if err := d.kubectl(ctx, "", command); err != nil {
			return err
		}
	}
	if err := d.read(ctx, "checker", "sha256sum /model-*/model.bin", digests, claims...); err != nil {
		return err
	}
	sent := d.web.modelBytes.Load()
	// A few bytes more tell the size of the file.
	if sent > int64(len(model))+4<<10 {
		return fmt.Errorf("the web server sent %d bytes of a file of %d", sent, len(model))
	}
	d.say("\nThere are %d claims of %s each, and the web server sent %s.", len(claims), state.Size(int64(len(model))), state.Size(sent))
	return nil
}
