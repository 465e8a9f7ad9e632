package cache

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/state"
	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/cluster/standin"
	"github.com/volprime/volprime/test/csidriver"
)

// This file plays volprime's pods. Each reads and writes the driver's real volumes, where one short text stands
// for the data. So what a claim ends up with has really come through the clones, snapshots and senders.

// origin is the server behind one URL.
type origin struct {
	mu   sync.Mutex
	data string
	// bytes is the size that the data stands for.
	bytes int64
	// failure, if set, ends each download and each look for good. broken ends only downloads.
	failure, broken string
	// held keeps downloads running until it is closed.
	held      chan struct{}
	downloads int
	looks     int
}

var (
	// origins holds them by URL, and inboxes a channel for each worker that waits for a sender, by IP.
	origins, inboxes sync.Map
	// heldCopies holds, by namespace, a channel that senders wait for.
	heldCopies sync.Map
)

func (o *origin) change(edit func(*origin)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	edit(o)
}

func (o *origin) hold() (release func()) {
	held := make(chan struct{})
	o.change(func(o *origin) { o.held = held })
	return sync.OnceFunc(func() { close(held) })
}

func (o *origin) counts() (downloads, looks int) {
	o.change(func(o *origin) { downloads, looks = o.downloads, o.looks })
	return downloads, looks
}

type stage struct{ *cluster.Cluster }

func (s stage) play(pod *standin.Pod) {
	switch container := pod.Spec.Containers[0]; container.Name {
	case "fill":
		s.fill(pod)
	case "send":
		s.send(pod)
	case "resolve":
		resolve(pod)
	case "survey", "check":
		survey(pod)
	case "hook":
		if slices.Contains(container.Args, "fail") {
			pod.Exit(3, "password=hunter2")
			return
		}
		write(volumeOf(pod.Volumes[0]), read(volumeOf(pod.Volumes[0]))+"+hook")
		pod.Succeed()
	default:
		pod.Run()
	}
}

func itemOf(pod *standin.Pod) v1alpha1.Item {
	var source v1alpha1.VolumeSource
	if err := json.Unmarshal([]byte(pod.Annotations["worker.volprime.io/source.json"]), &source); err != nil {
		panic(err)
	}
	return source.Spec.Items[0]
}

func originOf(pod *standin.Pod) *origin {
	found, _ := origins.Load(itemOf(pod).HTTP.URL)
	return found.(*origin)
}

func flagOf(pod *standin.Pod, name string) string {
	args := pod.Spec.Containers[0].Args
	for i, arg := range args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		} else if arg == name {
			return args[i+1]
		}
	}
	return ""
}

func size(bytes int64) report.Size { return report.Size{Bytes: bytes, Files: 1, Suggested: 2 * bytes} }

func (s stage) fill(pod *standin.Pod) {
	if pod.Run(); len(pod.Volumes) == 0 {
		return
	}
	volume := volumeOf(pod.Volumes[0])
	switch item := itemOf(pod); {
	case item.Upload != nil:
		return
	case item.PersistentVolumeClaim != nil:
		live, err := s.Client.CoreV1().Pods(pod.Namespace).Get(context.Background(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return
		}
		write(volume, "half")
		select {
		case data := <-inbox(live.Status.PodIP, pod):
			write(volume, data)
			pod.Exit(0, string(report.Result{Revisions: []string{"list:" + data}}.Encode()))
		case <-pod.Deleted():
		}
		return
	}
	var now origin
	originOf(pod).change(func(o *origin) {
		now.data, now.bytes, now.failure, now.held = o.data, o.bytes, o.failure+o.broken, o.held
		if now.failure == "" && o.bytes <= volume.Size {
			o.downloads++
		}
	})
	switch {
	case now.failure != "":
		pod.Exit(report.ExitPermanent, now.failure)
		return
	case now.bytes > volume.Size:
		pod.Exit(report.ExitPermanent, string(report.Result{Message: "the volume is too small", Size: size(now.bytes)}.Encode()))
		return
	}
	if write(volume, "half"); now.held != nil {
		select {
		case <-now.held:
		case <-pod.Deleted():
			return
		}
	}
	write(volume, now.data)
	result := report.Result{Revisions: []string{now.data}}
	if volume.Block {
		result.Size.Disk = now.bytes
	}
	pod.Exit(0, string(result.Encode()))
}

// inbox is reached only with the worker's address and its key.
func inbox(ip string, pod *standin.Pod) chan string {
	found, _ := inboxes.LoadOrStore(ip+pod.Annotations["volprime.io/copy-key"], make(chan string, 8))
	return found.(chan string)
}

func (s stage) send(pod *standin.Pod) {
	pod.Run()
	if held, ok := heldCopies.Load(pod.Namespace); ok {
		select {
		case <-held.(chan struct{}):
		case <-pod.Deleted():
			return
		}
	}
	data := read(volumeOf(pod.Volumes[0]))
	if expected := flagOf(pod, "--expect"); expected != "" && expected != state.Hash(data) {
		pod.Exit(report.ExitDiffers, "the volume differs")
		return
	}
	ip, _, _ := net.SplitHostPort(flagOf(pod, "--to"))
	inbox(ip, pod) <- data
	pod.Succeed()
}

func resolve(pod *standin.Pod) {
	var result report.Result
	var failure string
	originOf(pod).change(func(o *origin) {
		o.looks++
		result, failure = report.Result{Revisions: []string{o.data}, Size: size(o.bytes)}, o.failure
	})
	if failure != "" {
		pod.Exit(report.ExitPermanent, failure)
		return
	}
	pod.Exit(0, string(result.Encode()))
}

func survey(pod *standin.Pod) {
	data := read(volumeOf(pod.Volumes[0]))
	switch expected := flagOf(pod, "--expect"); {
	case expected == "" || expected == state.Hash(data):
		pod.Exit(0, string(report.Result{Fingerprint: state.Hash(data), Size: size(dataBytes)}.Encode()))
	case data == "" && !volumeOf(pod.Volumes[0]).Block:
		pod.Exit(report.ExitEmpty, "the volume is empty")
	default:
		pod.Exit(report.ExitDiffers, "the volume differs")
	}
}

// dataBytes is what the data stands for unless a test says otherwise, and aWhile how long something is watched not to happen.
const (
	dataBytes = 4 << 20
	aWhile    = 2 * time.Second
	textSize  = 64
)

func volumeOf(name string) csidriver.Volume {
	for _, driver := range drivers {
		if volume, ok := driver.Volume(name); ok {
			return volume
		}
	}
	return csidriver.Volume{}
}

func fileOf(volume csidriver.Volume) string {
	if volume.Block || volume.Path == "" {
		return volume.Path
	}
	return filepath.Join(volume.Path, "data")
}

// write does nothing to a volume that is gone.
func write(volume csidriver.Volume, data string) {
	if file, err := os.OpenFile(fileOf(volume), os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		defer file.Close()
		_, _ = file.Write(append([]byte(data), make([]byte, textSize-len(data))...))
	}
}

func read(volume csidriver.Volume) string {
	text := make([]byte, textSize)
	if file, err := os.Open(fileOf(volume)); err == nil {
		defer file.Close()
		_, _ = file.Read(text)
	}
	return string(bytes.TrimRight(text, "\x00"))
}
