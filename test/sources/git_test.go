package sources

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	worker "github.com/volprime/volprime/internal/fill"
)

// forge serves the repositories in a folder with git's own http-backend, beside an LFS server.
type forge struct {
	t        *testing.T
	dir, url string
	handler  http.HandlerFunc
	// authorization is what every request must carry, unless it is empty.
	authorization string
	lfs           map[string]string
	// batches counts the LFS server's answers. The URLs in its first have expired, if expiring is set.
	batches  atomic.Int32
	expiring bool
	sent     atomic.Int64
}

var gitEnv = []string{
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH"),
	"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
	// A commit would start maintenance in the background, which writes to a repository while it is served or removed.
	"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false",
}

type countingWriter struct {
	http.ResponseWriter
	n *atomic.Int64
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.n.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func newForge(t *testing.T, authorization string) *forge {
	git, err := exec.LookPath("git")
	check(t, err)
	f := &forge{t: t, dir: t.TempDir(), authorization: authorization, lfs: map[string]string{}}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Dir: f.dir, Stderr: t.Output(), Env: append([]string{"GIT_PROJECT_ROOT=" + f.dir, "GIT_HTTP_EXPORT_ALL=1"}, gitEnv...)}
	storage := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Ticket lfs" || f.expiring && r.FormValue("batch") == "1" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(f.lfs[r.URL.Path[1:]]))
	})
	f.handler = func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != f.authorization:
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/old-name/"):
			http.Redirect(w, r, strings.Replace(r.URL.String(), "old-name", "repo", 1), http.StatusMovedPermanently)
		case strings.HasSuffix(r.URL.Path, ".git/info/lfs/objects/batch"):
			f.batch(w, r, storage)
		default:
			backend.ServeHTTP(countingWriter{w, &f.sent}, r)
		}
	}
	f.url = serveTLS(t, f.handler)
	return f
}

func (f *forge) batch(w http.ResponseWriter, r *http.Request, storage string) {
	var request struct {
		Operation string
		Objects   []struct{ OID string }
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil || request.Operation != "download" || r.Header.Get("Accept") != "application/vnd.git-lfs+json" {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	batch := f.batches.Add(1)
	var answers []string
	for _, object := range request.Objects {
		answer := `"error": {"code": 404, "message": "Object does not exist"}`
		if _, found := f.lfs[object.OID]; found {
			answer = fmt.Sprintf(`"actions": {"download": {"href": "%s/%s?batch=%d", "header": {"Authorization": "Ticket lfs"}}}`, storage, object.OID, batch)
		}
		answers = append(answers, fmt.Sprintf(`{"oid": %q, %s}`, object.OID, answer))
	}
	fmt.Fprintf(w, `{"objects": [%s]}`, strings.Join(answers, ","))
}

// pointer stores content in LFS, and returns what stands for it in git.
func (f *forge) pointer(content string) string {
	f.lfs[sha256Of(content)] = content
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", sha256Of(content), len(content))
}

func (f *forge) git(repo string, args ...string) string {
	f.t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = filepath.Join(f.dir, repo), gitEnv
	check(f.t, os.MkdirAll(cmd.Dir, 0o755))
	return output(f.t, cmd)
}

// commit adds files, and links to the commits of submodules, and returns the commit's ID.
func (f *forge) commit(repo string, files, submodules tree) string {
	f.t.Helper()
	f.git(repo, "init", "--initial-branch=trunk")
	files.write(f.t, filepath.Join(f.dir, repo))
	f.git(repo, "add", "--all")
	for path, commit := range submodules {
		f.git(repo, "update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
	}
	f.git(repo, "commit", "--allow-empty", "--message=change")
	return f.git(repo, "rev-parse", "HEAD")
}

func (f *forge) job(repo, ref string, login secret) job {
	fields := ""
	if login != nil {
		fields = withSecret
	}
	return job{item: fmt.Sprintf(`git: {url: "%s/%s", ref: %q, %s}`, f.url, repo, ref, fields), secret: login, spec: withCA}
}

func TestGitRefs(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	common := tree{"dir/run.sh": executable + "#!/bin/sh", "link": symlink + "/etc/hosts", "ünï code": "", "copy": executable + "#!/bin/sh"}
	at := func(version string) tree {
		files := maps.Clone(common)
		files["version"] = version
		return files
	}
	first := f.commit("repo", at("1"), nil)
	f.git("repo", "tag", "--annotate", "--message=tag", "v1")
	f.git("repo", "tag", "both")
	second := f.commit("repo", at("2"), nil)
	third := f.commit("repo", at("3"), nil)
	f.git("repo", "branch", "feature/x")
	f.git("repo", "branch", "both")
	last := f.commit("repo", at("4"), nil)

	for ref, want := range map[string]struct{ version, commit string }{
		"": {"4", last}, "trunk": {"4", last}, "feature/x": {"3", third}, "v1": {"1", first}, "both": {"3", third}, "refs/tags/both": {"1", first},
		last: {"4", last}, second: {"2", second}, strings.ToUpper(second[:9]): {"2", second},
	} {
		filled := fill(t, f.job("repo", ref, nil)).wrote(at(want.version))
		// Only the history has a commit that is named by its start.
		if got := filled.resolved(worker.Look{}).Revisions[0]; filled.revision() != want.commit || got != want.commit && (got != "" || len(ref) != 9) {
			t.Errorf("the ref %q has the revision %s, and %q without a download; want %s", ref, filled.revision(), got, want.commit)
		}
	}
	fill(t, f.job("repo", last[:8], nil)).foreseen()
	fill(t, f.job("old-name/", "v1", nil)).wrote(at("1"))
	fill(t, f.job("repo", "absent", nil)).mayRetry(`no branch or tag "absent"`)
	fill(t, f.job("repo", firstCommit, nil)).mayRetry(firstCommit, "such a commit")
	fill(t, f.job("absent", "", nil)).mayRetry("404")
	f.git("empty", "init")
	fill(t, f.job("empty", "", nil)).mayRetry("empty")
	fill(t, job{item: fmt.Sprintf("git: {url: %q}", loginPage(t))}).mayRetry("login page")
	fill(t, job{item: fmt.Sprintf(`git: {url: "%s/repo"}`, f.url)}).mayRetry("caBundle")
}

func TestGitLeavesTheHistory(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	f.commit("repo", tree{"a": large()[:1<<20]}, nil)
	middle := f.commit("repo", tree{"a": "middle"}, nil)
	f.commit("repo", tree{"a": "last"}, nil)
	f.git("repo", "config", "uploadpack.allowReachableSHA1InWant", "true")
	fill(t, f.job("repo", "", nil)).wrote(tree{"a": "last"})
	fill(t, f.job("repo", middle, nil)).wrote(tree{"a": "middle"})
	if sent := f.sent.Load(); sent > 64<<10 {
		t.Errorf("the server sent %d bytes, so the history too", sent)
	}
}

func TestGitCutConnection(t *testing.T) {
	t.Parallel()
	f, files := newForge(t, ""), tree{"a": large()[:1<<20]}
	f.commit("repo", files, nil)
	f.url = serve(t, cutOnce(f.handler, 300<<10))
	fill(t, f.job("repo", "", nil)).wrote(files)
}

func TestGitLargeBlobsAndDeltas(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	files := tree{"huge": large()[:17<<20], "huge-edited": large()[1<<20:17<<20] + "edit" + large()[:1<<20]}
	for i := range 100 {
		files[fmt.Sprint("similar/", i)] = large()[i:i+(i+1)*5000] + "end"
	}
	f.git("repo", "init", "--initial-branch=trunk")
	f.git("repo", "config", "core.compression", "0")
	f.commit("repo", files, nil)
	fill(t, f.job("repo", "", nil)).wrote(files)
}

func TestGitCredentials(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		authorization string
		login         secret
	}{
		{basic("user", "pass:word"), secret{"username": "user", "password": "pass:word"}},
		{basic("x-access-token", "a-token"), secret{"token": "a-token\n"}},
		{basic("x-token-auth", "a-token"), secret{"username": "x-token-auth", "token": "a-token"}},
		{"Bearer a-token", secret{"token": "a-token"}},
	} {
		f := newForge(t, c.authorization)
		f.commit("repo", tree{"a": "1", "b": f.pointer("in LFS")}, nil)
		fill(t, f.job("repo", "", c.login)).wrote(tree{"a": "1", "b": "in LFS"})
		fill(t, f.job("repo", "", nil)).mayRetry("401", "secretRef")
		fill(t, f.job("repo", "", secret{"token": "wrong-token"})).mayRetry("401", `the Secret "login"`)
	}
}

func gitmodules(lines ...string) string {
	var text string
	for _, line := range lines {
		path, rest, _ := strings.Cut(line, " ")
		text += fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", "name-"+path, path, rest)
	}
	return text
}

func TestGitSubmodules(t *testing.T) {
	t.Parallel()
	// The other forge refuses any request that has credentials.
	f, other := newForge(t, basic("x-access-token", "a-token")), newForge(t, "")
	login := secret{"token": "a-token"}
	far := other.commit("far", tree{"far": "far"}, nil)
	inner := gitmodules("far " + other.url + "/far")
	pinned := f.commit("lib", tree{"lib": "pinned", "big": f.pointer("in LFS"), ".gitmodules": inner}, tree{"far": far})
	f.commit("lib", tree{"lib": "later"}, nil)
	small := f.commit("small", tree{"small": "small"}, nil)
	outer := gitmodules("vendor/lib ../lib", "ssh git@127.0.0.1:small", "skipped ../absent\n\tupdate = none")
	f.commit("repo", tree{".gitmodules": outer}, tree{"vendor/lib": pinned, "ssh": small, "skipped": small})
	fill(t, f.job("repo", "", login)).wrote(tree{
		".gitmodules": outer, "vendor/lib/.gitmodules": inner, "vendor/lib/lib": "pinned", "vendor/lib/big": "in LFS",
		"vendor/lib/far/far": "far", "ssh/small": "small", "skipped/": "",
	})

	f.commit("local", tree{".gitmodules": gitmodules("sub file:///srv/repo")}, tree{"sub": small})
	fill(t, f.job("local", "", login)).failedForGood(`the submodule "sub"`, "only http and https")
}

func TestGitLFS(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	f.expiring = true
	stored, want := tree{"model": f.pointer(large()), "tool": executable + f.pointer("tool")}, tree{"model": large(), "tool": executable + "tool"}
	for i := range 120 {
		stored[fmt.Sprint("many/", i)], want[fmt.Sprint("many/", i)] = f.pointer(fmt.Sprint(i)), fmt.Sprint(i)
	}
	f.commit("repo", stored, nil)
	fill(t, f.job("repo", "", nil)).wrote(want)

	f.commit("lost", tree{"weights": f.pointer("lost")}, nil)
	delete(f.lfs, sha256Of("lost"))
	fill(t, f.job("lost", "", nil)).mayRetry(`"weights" is in Git LFS`, "Object does not exist")
	f.lfs[sha256Of("lost")] = "LOST"
	fill(t, f.job("lost", "", nil)).failedForGood("weights", "sha256")
	f.commit("broken", tree{"weights": "version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 1\n"}, nil)
	fill(t, f.job("broken", "", nil)).failedForGood(`"weights" is a Git LFS pointer`)
}

func TestGitRefusesAGitFolder(t *testing.T) {
	t.Parallel()
	f := newForge(t, "")
	f.commit("repo", tree{"config": "[core]"}, nil)
	mktree := exec.Command("git", "mktree")
	mktree.Dir, mktree.Env = filepath.Join(f.dir, "repo"), gitEnv
	mktree.Stdin = strings.NewReader("040000 tree " + f.git("repo", "rev-parse", "HEAD^{tree}") + "\t.GIT\n")
	f.git("repo", "branch", "crafted", f.git("repo", "commit-tree", "-m", "crafted", output(t, mktree)))
	fill(t, f.job("repo", "crafted", nil)).failedForGood(`".GIT"`, "unsafe")
}
