package sources

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

// store is a bucket on a real server. Every kind must pass the same tests.
type store struct {
	url string
	put func(ctx context.Context, key, content string) error
	// item returns the item for a key, with more fields of the source.
	item         func(endpoint, key, fields string) string
	secret       secret
	hierarchical bool
}

func (s store) seed(t *testing.T, prefix string, objects tree) {
	t.Helper()
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(8)
	for key, content := range objects {
		group.Go(func() error { return s.put(ctx, prefix+key, content) })
	}
	check(t, group.Wait())
}

func (s store) job(endpoint, key, fields string) job {
	if s.secret != nil {
		fields = withSecret + ", " + fields
	}
	return job{item: s.item(endpoint, key, fields), secret: s.secret}
}

func testStore(t *testing.T, s store) {
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
	run("one object", func(t *testing.T) {
		s.seed(t, "one/", tree{"file.txt": "hello", "empty": "", "data.tar": tarOf(t, tree{"x/y": "packed"})})
		fill(t, s.job(s.url, "one/file.txt", "sha256: "+strings.ToUpper(sha256Of("hello")))).wrote(tree{"file.txt": "hello"})
		fill(t, s.job(s.url, "one/empty", "")).wrote(tree{"empty": ""})
		fill(t, s.job(s.url, "one/file.txt", "").with("path: a/b")).wrote(tree{"a/b": "hello"})
		fill(t, s.job(s.url, "one/data.tar", "").with("unpack: Archive")).wrote(tree{"x/y": "packed"}).foreseen()
		fill(t, s.job(s.url, "one/file.txt", "sha256: "+sha256Of("other"))).failedForGood("sha256")
		fill(t, s.job(s.url, "one/absent", "")).mayRetry("404")
		fill(t, s.job(s.url, "one", "")).mayRetry("is a folder", "add a /")
	})
	run("a large object comes in ranges", func(t *testing.T) {
		s.seed(t, "large/", tree{"blob": large()})
		var ranges atomic.Int32
		url := front(t, s.url, func(_ http.ResponseWriter, r *http.Request) bool {
			if isLaterRange(r) {
				ranges.Add(1)
			}
			return false
		})
		fill(t, s.job(url, "large/blob", "")).wrote(tree{"blob": large()})
		if ranges.Load() == 0 {
			t.Error("no range was asked for")
		}
	})
	run("a prefix of more than a page, with one request for each object", func(t *testing.T) {
		want := tree{}
		for i := range 1010 {
			want[fmt.Sprintf("d%d/f%d", i%7, i)] = fmt.Sprint(i)
		}
		s.seed(t, "many/", want)
		s.seed(t, "many-more/", tree{"neighbour": "x"})
		var requests atomic.Int32
		url := front(t, s.url, func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })
		fill(t, s.job(url, "many/", "")).wrote(want)
		wantCount(t, "requests", &requests, 1010+2)
	})
	run("odd keys and folder markers", func(t *testing.T) {
		want := tree{"a b+c": "1", "50%25 off?#&=.txt": "2", "ünï/日本語": "3", "-rf": "4", "it's (x)*;,@$~": "5", "..dots../x": "6", "zero": ""}
		s.seed(t, "odd +%/", want)
		s.seed(t, "odd +%/", tree{"": "", "marked/": "", "hadoop_$folder$": ""})
		want["marked/"], want["hadoop/"] = "", ""
		if !s.hierarchical {
			s.seed(t, "odd +%/", tree{"ünï": "", "double//slash": "7"})
			want["double/slash"] = "7"
		}
		fill(t, s.job(s.url, "odd +%/", "")).wrote(want)
		fill(t, s.job(s.url, "odd +%/50%25 off?#&=.txt", "")).wrote(tree{"50%25 off?#&=.txt": "2"})
	})
	run("globs", func(t *testing.T) {
		s.seed(t, "globs/", tree{"a.csv": "a", "deep/b.csv": "b", "tmp/c.csv": "c", "d.txt": "d"})
		fill(t, s.job(s.url, "globs/", `include: ["*.csv"], exclude: [tmp/]`).with("path: to")).wrote(tree{"to/a.csv": "a", "to/deep/b.csv": "b"}).foreseen()
		fill(t, s.job(s.url, "globs/", `include: ["*.bin"]`)).mayRetry("match nothing", "*.bin", "4 files")
		fill(t, s.job(s.url, "nothing/", "")).mayRetry("nothing/ is empty")
		s.seed(t, "only-a-marker/", tree{"": ""})
		fill(t, s.job(s.url, "only-a-marker/", "")).mayRetry("is empty")
		fill(t, s.job(s.url, "only-a-marker", "")).mayRetry("is a folder")
	})
	run("the revision follows the content", func(t *testing.T) {
		s.seed(t, "revision/", tree{"a": "1"})
		first, again := fill(t, s.job(s.url, "revision/", "")).revision(), fill(t, s.job(s.url, "revision/", "")).revision()
		s.seed(t, "revision/", tree{"a": "2"})
		if changed := fill(t, s.job(s.url, "revision/", "")).revision(); first != again || first == changed {
			t.Errorf("revisions: %q, then %q, and after a change %q", first, again, changed)
		}
	})
	run("an object that is replaced after the listing", func(t *testing.T) {
		s.seed(t, "moving/", tree{"target": "old"})
		var once sync.Once
		url := front(t, s.url, func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.URL.Path, "target") {
				once.Do(func() { s.seed(t, "moving/", tree{"target": "new and longer"}) })
			}
			return false
		})
		fill(t, s.job(url, "moving/", "")).wrote(tree{"target": "new and longer"})
	})
	run("a busy server", func(t *testing.T) {
		s.seed(t, "busy/", tree{"a": "1"})
		var requests atomic.Int32
		url := front(t, s.url, func(w http.ResponseWriter, _ *http.Request) bool {
			refuse := requests.Add(1)%2 == 1
			if refuse {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refuse
		})
		fill(t, s.job(url, "busy/", "")).wrote(tree{"a": "1"})
	})
	run("a cut connection", func(t *testing.T) {
		s.seed(t, "cut/", tree{"blob": large()[:1<<20]})
		url := serve(t, cutOnce(proxy(t, s.url, passAll), 300<<10))
		fill(t, s.job(url, "cut/", "")).wrote(tree{"blob": large()[:1<<20]})
	})
	run("a login page", func(t *testing.T) {
		url := loginPage(t)
		fill(t, s.job(url, "any/", "")).mayRetry("login page")
		fill(t, s.job(url, "any", "")).mayRetry("login page")
	})
	if s.hierarchical {
		return
	}
	run("keys that a volume cannot hold", func(t *testing.T) {
		s.seed(t, "clash/", tree{"a": "file", "a/b": "below"})
		fill(t, s.job(s.url, "clash/", "")).failedForGood(`"a" is both an object and a folder`)
		fill(t, s.job(s.url, "clash/", "exclude: [a]")).wrote(tree{"a/b": "below"})
		s.seed(t, "twice/", tree{"a/b": "1", "a//b": "2"})
		fill(t, s.job(s.url, "twice/", "")).failedForGood(`both be written to "a/b"`)
	})
}

func TestKeyThatClimbsOut(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<ListBucketResult><Contents><Key>p/../outside</Key><Size>0</Size></Contents></ListBucketResult>`)
	})
	fill(t, job{item: s3Item(url, "b/p/", "")}.with("path: inner")).failedForGood("../outside")
}
