package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/csidriver"
	"github.com/volprime/volprime/test/peers"
)

// This file measures the cache, on a cluster of its own: real pods must move the data.

const (
	// cloningDriver is in the controller's table.
	cloningDriver = "hostpath.csi.k8s.io"
	cacheClaims   = 20
	smallData     = 8 << 20
	// modelData is large beside what is on its way of a first reply when the worker changes to ranges, about 1 MiB.
	modelData = 64 << 20
	// cloneTime stands for a quick call to a cloud or a storage array.
	cloneTime = 50 * time.Millisecond
	// originRate is all that the slow origin sends, in bytes a second.
	originRate = 50e6
)

var methods = []string{"Clone", "Snapshot", "Copy"}

// cacheBench is a bench with a real kubelet, and an origin that serves as many bytes as a URL's last part says.
type cacheBench struct {
	*bench
	driver *csidriver.Driver
	origin string
	served atomic.Int64
	// limit is nil while the origin is fast.
	limit atomic.Pointer[rate.Limiter]
}

func measureCache(ctx context.Context, n sizes, wanted *regexp.Regexp, show func([]row)) error {
	c := &cacheBench{}
	parts := chosen(wanted, []part{{"cache-hit", c.hit}, {"cache-refresh", c.refresh}, {"cache-bytes", c.bytes}, {"cache-origin", c.slowOrigin}})
	if len(parts) == 0 {
		return nil
	}
	b, err := start(ctx, n, cluster.Options{RealKubelet: true, Snapshots: true})
	if err != nil {
		return err
	}
	defer b.stop()
	c.bench = b
	if err := c.prepare(ctx); err != nil {
		return err
	}
	return runParts(ctx, parts, show)
}

func (c *cacheBench) prepare(ctx context.Context) (err error) {
	if c.driver, err = c.AddDriver(ctx, cloningDriver); err != nil {
		return err
	}
	if err := errors.Join(c.LoadProgram(ctx, workerImage, "./cmd/volprime"), shareBlocks(ctx, filepath.Join(filepath.Dir(c.driver.Socket()), "..", "volumes"))); err != nil {
		return err
	}
	for _, method := range methods {
		class := cluster.Class{Driver: cloningDriver}.Object(classFor(method))
		class.Annotations = map[string]string{"volprime.io/cache-method": method}
		if _, err := c.Client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	snapshotClass := "apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass\nmetadata: {name: bench}\ndeletionPolicy: Delete\ndriver: " + cloningDriver
	if _, err := c.Kubectl(ctx, snapshotClass, "create", "--filename=-"); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cluster.HostIP+":0")
	if err != nil {
		return err
	}
	c.origin = "http://" + listener.Addr().String()
	go func() {
		_ = (&http.Server{Handler: http.HandlerFunc(c.serve), ReadHeaderTimeout: time.Minute}).Serve(listener)
	}()
	return nil
}

func classFor(method string) string { return class + "-" + strconv.Itoa(slices.Index(methods, method)) }

// shareBlocks puts a folder on XFS, where a clone shares its original's blocks, as those of real drivers do.
// The mount goes with the benchmark's mount namespace.
func shareBlocks(ctx context.Context, dir string) error {
	image, err := os.CreateTemp("/var/tmp", "volprime-bench-*.img")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(image.Name()) }()
	mkfs, err := peers.MkfsXFS(ctx)
	if err := errors.Join(err, image.Truncate(64<<30), image.Close()); err != nil {
		return err
	}
	for _, command := range [][]string{append(mkfs, image.Name()), {"mount", "-o", "loop", image.Name(), dir}} {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", command[0], err, output)
		}
	}
	return nil
}

// noise is one MiB that the origin repeats.
var noise = func() []byte {
	data := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

type repeated struct{}

func (repeated) ReadAt(into []byte, offset int64) (n int, _ error) {
	for n < len(into) {
		n += copy(into[n:], noise[(offset+int64(n))%int64(len(noise)):])
	}
	return n, nil
}

func (c *cacheBench) serve(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.ParseInt(path.Base(r.URL.Path), 10, 64)
	w.Header().Set("ETag", `"noise"`)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(meteredWriter{w, func(n int) error {
		if limit := c.limit.Load(); limit != nil {
			if err := limit.WaitN(r.Context(), n); err != nil {
				return err
			}
		}
		c.served.Add(int64(n))
		return nil
	}}, r, "", time.Time{}, io.NewSectionReader(repeated{}, 0, size))
}

type meteredWriter struct {
	http.ResponseWriter
	before func(bytes int) error
}

func (w meteredWriter) Write(data []byte) (int, error) {
	if err := w.before(len(data)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(data)
}

// newSource makes a source of that many bytes, and returns its name.
func (c *cacheBench) newSource(ctx context.Context, bytes int64, cached bool) (string, error) {
	name := fmt.Sprint("source-", c.names.Add(1))
	spec := fmt.Sprintf("items: [{path: data.bin, http: {url: '%s/%d'}}]", c.origin, bytes)
	if cached {
		spec += "\ncache: {}"
	}
	_, err := c.Kubectl(ctx, cluster.Source(name, spec), "create", "--namespace", quick, "--filename=-")
	return name, err
}

// bind creates a claim, and returns it once it is Bound.
func (c *cacheBench) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, error) {
	claim.Name, claim.Namespace = fmt.Sprint("claim-", c.names.Add(1)), quick
	claim.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("2Gi")
	if _, err := c.createClaim(ctx, claim); err != nil {
		return nil, err
	}
	return c.view.claims.until(ctx, claim.Name, func(now *corev1.PersistentVolumeClaim) bool { return now.Status.Phase == corev1.ClaimBound })
}

// fill binds claims of a source, and checks that each has all its bytes.
func (c *cacheBench) fill(ctx context.Context, source, method string, bytes int64, claims int) error {
	return together(ctx, claims, func(ctx context.Context, _ int) error {
		claim, err := c.bind(ctx, cluster.ClaimFrom("", classFor(method), source))
		if err != nil {
			return err
		}
		volume, _ := c.driver.Volume(claim.Spec.VolumeName)
		if file, err := os.Stat(filepath.Join(volume.Path, "data.bin")); err != nil || file.Size() != bytes {
			return errors.Join(fmt.Errorf("claim %s lacks its %d bytes", claim.Name, bytes), err)
		}
		return nil
	})
}

func (c *cacheBench) bytes(ctx context.Context) (rows []row, _ error) {
	for _, method := range methods {
		for _, atOnce := range []int{cacheClaims, 1} {
			source, err := c.newSource(ctx, modelData, true)
			c.served.Store(0)
			for made := 0; made < cacheClaims && err == nil; made += atOnce {
				err = c.fill(ctx, source, method, modelData, atOnce)
			}
			if err != nil {
				return nil, err
			}
			ratio := float64(c.served.Load()) / modelData
			rows = append(rows, row{
				measure: fmt.Sprintf("Bytes from the origin for %d claims, %d at a time, by %s", cacheClaims, atOnce, method),
				goal:    "1.0 times the data", result: fmt.Sprintf("%.2f", ratio), met: ratio < 1.05,
			})
		}
	}
	return rows, nil
}

func (c *cacheBench) hit(ctx context.Context) ([]row, error) {
	source, err := c.newSource(ctx, smallData, true)
	if err != nil {
		return nil, err
	}
	original, err := c.bind(ctx, cluster.ClaimFrom("", classFor("Clone"), source))
	if err != nil {
		return nil, err
	}
	clone := func(ctx context.Context, s subject) (time.Duration, error) {
		claim := cluster.ClaimFrom("", classFor("Clone"), source)
		if _, bare := s.(floor); bare {
			claim.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: "PersistentVolumeClaim", Name: original.Name}
		}
		// The other's tidying up, and the provisioner's limit on requests, must not count.
		time.Sleep(time.Second / 2)
		return timed(func() (err error) {
			_, err = c.bind(ctx, claim)
			return err
		})
	}
	// A hit binds two claims, one after the other, so with no time in the driver it cannot stay within twice the floor.
	instant, err := c.compare(ctx, "A hit by clone, created to Bound, median; the floor is a bare CSI clone, which takes the driver no time", 3, c.n.singles, clone)
	if err != nil {
		return nil, err
	}
	defer c.driver.Intercept(classFor("Clone"), csidriver.BeforeCreate, csidriver.Delay(cloneTime))()
	slower, err := c.compare(ctx, "The same, if it takes the driver "+cloneTime.String(), 2, c.n.singles, clone)
	return []row{instant, slower}, err
}

func (c *cacheBench) refresh(ctx context.Context) ([]row, error) {
	source, err := c.newSource(ctx, smallData, true)
	if err := errors.Join(err, c.fill(ctx, source, "Clone", smallData, 1)); err != nil {
		return nil, err
	}
	volumes := len(c.driver.Volumes(""))
	c.served.Store(0)
	for _, args := range [][]string{
		{"annotate", "vsrc/" + source, "volprime.io/refresh=now"},
		{"wait", "vsrc/" + source, "--for=jsonpath={.status.lastRefresh.endTime}", "--timeout=5m"},
		{"wait", "vsrc/" + source, "--for=jsonpath={.status.conditions[0].reason}=Cached", "--timeout=1s"},
	} {
		if _, err := c.Kubectl(ctx, "", append(args, "--namespace", quick)...); err != nil {
			return nil, err
		}
	}
	served, made := c.served.Load(), len(c.driver.Volumes(""))-volumes
	return []row{{
		measure: "A refresh that finds no change", goal: "no data bytes, and no new volume",
		// The origin is asked with a GET for one byte, as many refuse a HEAD.
		result: fmt.Sprintf("%d of %d bytes, %d volumes", served, smallData, made), met: served <= 1 && made == 0,
	}}, nil
}

func (c *cacheBench) slowOrigin(ctx context.Context) ([]row, error) {
	c.limit.Store(rate.NewLimiter(originRate, 1<<20))
	defer c.limit.Store(nil)
	bytes := int64(c.n.originMiB) << 20
	var times [2]time.Duration
	for i, cached := range []bool{true, false} {
		source, err := c.newSource(ctx, bytes, cached)
		if err != nil {
			return nil, err
		}
		if times[i], err = timed(func() error { return c.fill(ctx, source, "Clone", bytes, cacheClaims) }); err != nil {
			return nil, err
		}
	}
	gain := times[1].Seconds() / times[0].Seconds()
	return []row{{
		measure: fmt.Sprintf("%d claims of %d MiB from an origin that sends 50 MB/s in all", cacheClaims, c.n.originMiB), goal: "10 times faster than with no cache",
		result: fmt.Sprintf("%.1f (%s against %s)", gain, times[0].Round(time.Second), times[1].Round(time.Second)), met: gain >= 10,
	}}, nil
}
