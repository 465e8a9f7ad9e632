package sources

import (
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	hubToken     = "hf_accepted"
	firstCommit  = "1111111111111111111111111111111111111111"
	secondCommit = "2222222222222222222222222222222222222222"
)

// hub follows the Hub's documented API for one repository, whose *.bin files are in LFS on a CDN of their own.
type hub struct {
	t *testing.T
	// kind is "models" or "datasets".
	kind           string
	files          tree
	gated, private bool
	// tamper makes the CDN serve other bytes, and expireEvery makes each of its URLs last for so many requests.
	tamper      bool
	expireEvery int32

	url, cdn           string
	lookups, resolves  atomic.Int32
	cdnHits, throttles atomic.Int32
}

func (h *hub) start(t *testing.T) *hub {
	h.t = t
	files := "/org/repo"
	if h.kind == "datasets" {
		files = "/datasets/org/repo"
	} else {
		h.kind = "models"
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { hubError(w, http.StatusUnauthorized, "") })
	mux.HandleFunc("/api/"+h.kind+"/org/repo/revision/{revision}", h.revision)
	mux.HandleFunc("/api/"+h.kind+"/org/repo/tree/"+firstCommit, h.tree)
	mux.HandleFunc(files+"/resolve/"+firstCommit+"/{path...}", h.resolve)
	h.cdn = serve(t, h.download)
	h.url = serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case h.private && !h.allowed(r):
			hubError(w, http.StatusUnauthorized, "RepoNotFound")
		case h.throttles.Add(-1) >= 0:
			w.Header().Set("RateLimit", `"api";r=0;t=2`)
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			mux.ServeHTTP(w, r)
		}
	})
	return h
}

func hubError(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func (h *hub) allowed(r *http.Request) bool {
	return r.Header.Get("Authorization") == "Bearer "+hubToken
}

// revision moves the branch on after its first look-up. Only the first commit has any files.
func (h *hub) revision(w http.ResponseWriter, r *http.Request) {
	switch revision := r.PathValue("revision"); {
	case revision == "main" && h.lookups.Add(1) > 1:
		fmt.Fprintf(w, `{"sha": %q}`, secondCommit)
	case revision == "main", revision == "refs/pr/1", revision == firstCommit:
		fmt.Fprintf(w, `{"sha": %q}`, firstCommit)
	default:
		hubError(w, http.StatusNotFound, "RevisionNotFound")
	}
}

func (h *hub) tree(w http.ResponseWriter, r *http.Request) {
	type lfs struct {
		OID  string `json:"oid"`
		Size int    `json:"size"`
	}
	type entry struct {
		Type string `json:"type"`
		Path string `json:"path"`
		OID  string `json:"oid"`
		Size int    `json:"size"`
		LFS  *lfs   `json:"lfs,omitempty"`
	}
	entries := []entry{{Type: "directory", Path: "onnx"}}
	for _, path := range slices.Sorted(maps.Keys(h.files)) {
		if strings.Contains(path, "/") && r.FormValue("recursive") != "true" {
			continue
		}
		sum := sha256Of(h.files[path])
		e := entry{Type: "file", Path: path, OID: fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(h.files[path]), h.files[path]))), Size: len(h.files[path])}
		if h.gated && !h.allowed(r) {
			sum = strings.Repeat("*", 64)
		}
		if strings.HasSuffix(path, ".bin") {
			e.LFS = &lfs{sum, e.Size}
		}
		entries = append(entries, e)
	}
	start, _ := strconv.Atoi(r.FormValue("cursor"))
	if start+2 < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.url, r.URL.Path, start+2))
	}
	_ = json.NewEncoder(w).Encode(entries[start:min(start+2, len(entries))])
}

func (h *hub) resolve(w http.ResponseWriter, r *http.Request) {
	switch path := r.PathValue("path"); {
	case h.gated && r.Header.Get("Authorization") == "":
		hubError(w, http.StatusUnauthorized, "GatedRepo")
	case h.gated && !h.allowed(r):
		hubError(w, http.StatusForbidden, "GatedRepo")
	case strings.HasSuffix(path, ".bin"):
		h.resolves.Add(1)
		http.Redirect(w, r, fmt.Sprintf("%s/%s?signed=%d", h.cdn, path, h.cdnHits.Load()), http.StatusFound)
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(h.files[path]))
	}
}

func (h *hub) download(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		h.t.Error("the token reached the CDN")
	}
	signed, _ := strconv.Atoi(r.FormValue("signed"))
	content := h.files[r.URL.Path[1:]]
	if h.tamper {
		content = strings.ToUpper(content)
	}
	switch {
	case r.Header.Get("Range") == "" || strings.HasSuffix(r.Header.Get("Range"), "-"):
		w.WriteHeader(http.StatusBadRequest)
	case h.expireEvery > 0 && int32(signed) == 0 && h.cdnHits.Add(1) > h.expireEvery:
		w.WriteHeader(http.StatusForbidden)
	default:
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
}

func (h *hub) job(fields, token string) job {
	var login secret
	if token != "" {
		fields, login = withSecret+", "+fields, secret{"HF_TOKEN": token}
	}
	return job{item: fmt.Sprintf(`huggingFace: {repo: org/repo, endpoint: %q, %s}`, h.url, fields), secret: login}
}

func TestHuggingFace(t *testing.T) {
	t.Parallel()
	files := tree{"config.json": "{}", "model.bin": "weights", "onnx/model.bin": "other weights", "a b#?%.txt": "odd", "empty": ""}
	run := func(name string, h *hub, test func(*testing.T, *hub)) {
		if h.files == nil {
			h.files = files
		}
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, h.start(t)) })
	}
	pinned := "revision: refs/pr/1, "
	run("a model stays at one commit while its branch moves", &hub{}, func(t *testing.T, h *hub) {
		if got := fill(t, h.job("", "")).wrote(files).revision(); got != firstCommit {
			t.Errorf("revision %q, want %q", got, firstCommit)
		}
	})
	run("a data set", &hub{kind: "datasets"}, func(t *testing.T, h *hub) {
		fill(t, h.job(pinned+"type: Dataset", "")).wrote(files)
		fill(t, h.job(pinned, "")).mayRetry("org/repo was not found", "name and type")
	})
	run("globs", &hub{}, func(t *testing.T, h *hub) {
		fill(t, h.job(pinned+`include: ["*.bin"]`, "")).wrote(tree{"model.bin": "weights", "onnx/model.bin": "other weights"})
		fill(t, h.job(pinned+`include: ["*.bin", "*.json"], exclude: [onnx/]`, "")).wrote(tree{"model.bin": "weights", "config.json": "{}"}).foreseen()
		fill(t, h.job(pinned+`include: ["*.gguf"]`, "")).mayRetry("match nothing", "*.gguf")
	})
	run("a large file is resolved once", &hub{files: tree{"model.bin": large()}}, func(t *testing.T, h *hub) {
		fill(t, h.job("", hubToken)).wrote(h.files)
		wantCount(t, "resolves", &h.resolves, 1)
	})
	run("and again when its URL expires", &hub{files: tree{"model.bin": large()}, expireEvery: 1}, func(t *testing.T, h *hub) {
		fill(t, h.job("", "")).wrote(h.files)
	})
	run("a wrong LFS digest", &hub{tamper: true}, func(t *testing.T, h *hub) {
		fill(t, h.job("", "")).failedForGood("model.bin", "sha256")
	})
	run("a gated model", &hub{gated: true}, func(t *testing.T, h *hub) {
		fill(t, h.job(pinned, "")).mayRetry("accept its licence at "+h.url+"/org/repo", "secretRef")
		fill(t, h.job(pinned, "hf_stranger")).mayRetry("accept its licence at "+h.url+"/org/repo", `the Secret "login"`)
		fill(t, h.job(pinned, hubToken+"\n")).wrote(files)
	})
	run("a private model", &hub{private: true}, func(t *testing.T, h *hub) {
		fill(t, h.job(pinned, "")).mayRetry("is private", "HF_TOKEN")
		fill(t, h.job(pinned, hubToken)).wrote(files)
	})
	run("a missing revision", &hub{}, func(t *testing.T, h *hub) {
		fill(t, h.job("revision: v9", "")).mayRetry(`no revision "v9"`)
	})
	run("the rate limit's wait is kept", &hub{}, func(t *testing.T, h *hub) {
		h.throttles.Store(1)
		start := time.Now()
		fill(t, h.job(pinned, "")).wrote(files)
		if waited := time.Since(start); waited < 2*time.Second {
			t.Errorf("came back after %s, and was asked to wait 2s", waited)
		}
	})
}
