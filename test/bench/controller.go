package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/volprime/volprime/test/daemon"
)

// controller is one process of `volprime controller`.
type controller struct {
	cmd      *exec.Cmd
	endpoint string
}

// startController starts one with default flags, but for those that let it be measured.
func (b *bench) startController(ctx context.Context, flags ...string) (*controller, error) {
	ports, err := daemon.Ports(1)
	if err != nil {
		return nil, err
	}
	c := &controller{endpoint: "127.0.0.1:" + ports[0]}
	c.cmd = exec.CommandContext(ctx, b.binary, append([]string{
		"controller", "--worker-image=" + workerImage, "--kubeconfig=" + b.kubeconfig, "--http-endpoint=" + c.endpoint, "--enable-pprof",
	}, flags...)...)
	c.cmd.Stderr = os.Stderr
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	return c, b.Await(ctx, "the controller to be ready", func(ctx context.Context) error {
		_, err := c.get(ctx, "/readyz")
		return err
	})
}

func (b *bench) restart(ctx context.Context) (err error) {
	b.controller.kill()
	b.controller, err = b.startController(ctx)
	return err
}

func (c *controller) kill() { c.end(os.Kill) }

func (c *controller) end(signal os.Signal) {
	if c.cmd.ProcessState == nil {
		_ = c.cmd.Process.Signal(signal)
		_ = c.cmd.Wait()
	}
}

func (c *controller) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.endpoint+path, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // an idle connection would count as a goroutine
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// figure returns the number that follows name at the start of a line.
func figure(text []byte, name string) (float64, error) {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("there is no figure named %s", name)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// peakMiB returns the most memory that the process has had resident.
func (c *controller) peakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	kib, err := figure(status, "VmHWM:")
	return kib / 1024, err
}

// live returns the heap that survives a collection, in MiB, and the number of goroutines.
func (c *controller) live(ctx context.Context) (heap, goroutines float64, err error) {
	// Pooled buffers go only at the second collection.
	for range 3 {
		time.Sleep(time.Second)
		if _, err := c.get(ctx, "/debug/pprof/heap?gc=1"); err != nil {
			return 0, 0, err
		}
	}
	profile, err := c.get(ctx, "/debug/pprof/heap?gc=1&debug=1")
	if err != nil {
		return 0, 0, err
	}
	if heap, err = figure(profile, "# HeapAlloc ="); err != nil {
		return 0, 0, err
	}
	metrics, err := c.get(ctx, "/metrics")
	if err != nil {
		return 0, 0, err
	}
	goroutines, err = figure(metrics, "go_goroutines")
	return heap / (1 << 20), goroutines, err
}
