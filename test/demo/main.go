// Command demo starts a real cluster, installs volprime, fills one claim, aborts another, and fills three from one download. Run it as `make demo`.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/tools"
)

const (
	namespace = "default"
	class     = "standard"
)

func main() {
	log.SetFlags(0)
	cluster.Enter()
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal("The demo failed: ", err)
	}
}

type demo struct {
	*cluster.Cluster
	out io.Writer
	web *webServer
}

func run(ctx context.Context, out io.Writer) error {
	start := time.Now()
	d := &demo{out: out}
	d.heading("1. Start a real cluster")
	if !cluster.CanRunKubelet() {
		return cluster.ErrNeedsRoot
	}
	d.say("etcd, the control plane, containerd, a kubelet and a CSI driver, in private namespaces.")
	d.say("The first run downloads and builds them, which takes several minutes.")
	// Downloads and builds overlap. Whoever needs one of them waits for it, and reports its error.
	for _, name := range []string{"etcd", "csi-provisioner", "kubelet", "containerd", "busybox", "runc", "cni-plugins", "image", "ca-certificates"} {
		go func() { _, _ = tools.Path(ctx, name) }()
	}
	if _, err := tools.Binary(ctx, "./cmd/volprime"); err != nil {
		return err
	}
	var err error
	if d.Cluster, err = cluster.Start(ctx, cluster.Options{RealKubelet: true}); err != nil {
		return err
	}
	defer func() { _ = d.Stop() }()
	if d.web, err = startWebServer(); err != nil {
		return err
	}
	defer d.web.Close()

	for _, step := range []func(context.Context) error{d.install, d.fill, d.abort, d.cache} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	d.heading("Done in %s. The cluster is stopped and removed.", time.Since(start).Round(time.Second))
	return nil
}

func (d *demo) install(ctx context.Context) error {
	d.heading("2. Install volprime")
	if err := d.LoadVolprime(ctx); err != nil {
		return err
	}
	if _, err := d.Client.StorageV1().StorageClasses().Create(ctx, cluster.Class{}.Object(class), metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := d.kubectl(ctx, "", "apply -k deploy"); err != nil {
		return err
	}
	return d.kubectl(ctx, "", "rollout status -n volprime-system deployment/volprime --timeout=3m")
}

// kubectl runs a command, and shows it with its input and output.
func (d *demo) kubectl(ctx context.Context, stdin, command string) error {
	d.say("\n$ kubectl %s", command)
	if stdin != "" {
		d.say("%s\n", strings.TrimSpace(stdin))
	}
	output, err := d.Kubectl(ctx, stdin, strings.Fields(command)...)
	fmt.Fprint(d.out, output)
	return err
}

func (d *demo) heading(format string, args ...any) { d.say("\n=== "+format, args...) }

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }
