package sources

import (
	"cmp"
	"encoding/base64"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/volprime/volprime/api/v1alpha1"
	worker "github.com/volprime/volprime/internal/fill"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/report"
)

const (
	withSecret  = "secretRef: {name: login}"
	withAccount = "pod: {serviceAccountName: reader}"
	withCA      = "caBundle: {configMapRef: {name: ca}}"
)

// secret is the content of the Secret "login".
type secret map[string]string

// job is a VolumeSource of one item.
type job struct {
	// item is the item's fields and spec the spec's others, in YAML.
	item, spec string
	secret     secret
	// device is a block target. Without it, the target is a new directory.
	device string
}

func (j job) with(fields string) job {
	j.item += ", " + fields
	return j
}

type outcome struct {
	t      *testing.T
	target string
	result report.Result
	err    error
	// log is all that the worker printed.
	log string
	// options are those of the fill.
	options worker.Options
}

var testCertificate = sync.OnceValue(func() string {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
})

// fill runs the worker, and checks that it neither shows a credential nor leaves scratch files.
func fill(t *testing.T, j job) outcome {
	t.Helper()
	var spec v1alpha1.VolumeSourceSpec
	check(t, yaml.UnmarshalStrict([]byte("items: [{"+j.item+"}]\n"+j.spec), &spec))
	check(t, spec.Validate())
	mounts, scratch := t.TempDir(), t.TempDir()
	tree{"ca/ca.crt": testCertificate()}.write(t, mounts)
	tree(j.secret).write(t, mounts+"/login")

	o := outcome{t: t, target: cmp.Or(j.device, t.TempDir())}
	var log strings.Builder
	meter := progress.New(&log, nil)
	o.options = worker.Options{
		Spec: &spec, Target: o.target, Secrets: mounts, ConfigMaps: mounts, Scratch: scratch, Meter: meter, Backoff: time.Millisecond, Stall: 3 * time.Minute,
	}
	o.result, o.err = worker.Run(t.Context(), o.options)
	if o.log = log.String(); o.err != nil {
		o.log += o.err.Error()
	}
	for key, value := range j.secret {
		if key != "username" {
			o.hides(strings.TrimSpace(value))
		}
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("the scratch folder holds %v (%v)", left, err)
	}
	return o
}

func (o outcome) succeeded() outcome {
	o.t.Helper()
	if o.err != nil {
		o.t.Errorf("the fill failed: %s", o.log)
	}
	return o
}

// wrote checks the whole of the target.
func (o outcome) wrote(want tree) outcome {
	o.t.Helper()
	if o.succeeded(); o.err == nil {
		if diff := gocmp.Diff(want.brief(), readTree(o.t, o.target).brief()); diff != "" {
			o.t.Errorf("the volume differs (-want +got):\n%s", diff)
		}
	}
	return o
}

// resolved returns what the worker finds without filling.
func (o outcome) resolved(look worker.Look) report.Result {
	o.t.Helper()
	result, err := worker.Resolve(o.t.Context(), o.options, look)
	check(o.t, err)
	return result
}

// foreseen checks that listing gives the fill's revision, and measuring the size of what is in its directory.
func (o outcome) foreseen() outcome {
	o.t.Helper()
	found, err := survey.Look(o.t.Context(), o.target, 0)
	check(o.t, err)
	if got := o.resolved(worker.Look{}).Revisions; !slices.Equal(got, o.result.Revisions) {
		o.t.Errorf("listing gives the revisions %q, and the fill %q", got, o.result.Revisions)
	}
	if got := o.resolved(worker.Look{Measure: true}).Size; got != o.result.Size || got.Bytes != found.Size.Bytes || got.Files != found.Size.Files {
		o.t.Errorf("measuring gives %+v, the fill %+v and the volume %+v", got, o.result.Size, found.Size)
	}
	return o
}

func (o outcome) revision() string {
	o.t.Helper()
	if o.succeeded(); len(o.result.Revisions) != 1 {
		o.t.Fatalf("revisions %q, want one", o.result.Revisions)
	}
	return o.result.Revisions[0]
}

// failedForGood wants an error with these words that ends in exit status 65.
func (o outcome) failedForGood(words ...string) outcome {
	o.t.Helper()
	return o.failed(true, words)
}

// mayRetry wants an error with these words that leaves the next attempt a chance.
func (o outcome) mayRetry(words ...string) outcome {
	o.t.Helper()
	return o.failed(false, words)
}

func (o outcome) failed(permanent bool, words []string) outcome {
	o.t.Helper()
	if o.err == nil {
		o.t.Errorf("the fill succeeded, want an error with %q", words)
		return o
	}
	o.t.Log(o.err)
	if failure.IsPermanent(o.err) != permanent {
		o.t.Errorf("permanent is %t, want %t: %v", !permanent, permanent, o.err)
	}
	for _, word := range words {
		if !strings.Contains(o.err.Error(), word) {
			o.t.Errorf("the error lacks %q: %v", word, o.err)
		}
	}
	return o
}

func (o outcome) hides(value string) {
	o.t.Helper()
	if strings.Contains(o.log, value) {
		o.t.Errorf("the worker shows %q: %s", value, o.log)
	}
}

func wantCount(t *testing.T, what string, got *atomic.Int32, want int32) {
	t.Helper()
	if got.Load() != want {
		t.Errorf("%d %s, want %d", got.Load(), what, want)
	}
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
