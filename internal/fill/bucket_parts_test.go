package fill

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash"
	"hash/crc32"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
)

// inParts is a bucket whose object "a" was uploaded in parts of these sizes. The reply for a part has that
// part's length and checksum.
func inParts(data []byte, sizes []int, algorithm string, newHash func() hash.Hash) *bucketServer {
	var sums []string
	whole, rest := newHash(), data
	for _, size := range sizes {
		h := newHash()
		h.Write(rest[:size])
		whole.Write(h.Sum(nil))
		sums, rest = append(sums, base64.StdEncoding.EncodeToString(h.Sum(nil))), rest[size:]
	}
	count := fmt.Sprint("-", len(sizes))
	store := &bucketServer{objects: map[string][]byte{"a": data}, etag: func([]byte) string { return "0123456789abcdef0123456789abcdef" + count }}
	store.before = func(w http.ResponseWriter, r *http.Request, _ string) bool {
		number, err := strconv.Atoi(r.FormValue("partNumber"))
		if err == nil {
			w.Header().Set("Content-Length", strconv.Itoa(sizes[number-1]))
			w.Header().Set("X-Amz-Checksum-"+algorithm, sums[number-1])
			w.WriteHeader(http.StatusPartialContent)
		} else if r.Header.Get("X-Amz-Checksum-Mode") == "ENABLED" && r.Header.Get("Range") == "" {
			w.Header().Set("X-Amz-Checksum-"+algorithm, base64.StdEncoding.EncodeToString(whole.Sum(nil))+count)
		}
		return err == nil
	}
	return store
}

func TestS3CompositeChecksumsAreVerified(t *testing.T) {
	t.Parallel()
	for name, sizes := range map[string][]int{
		"one part":                  {100},
		"even parts":                {2 * mib, 2 * mib, 2 * mib, 77},
		"uneven parts":              {mib, 3*mib + 1, 5, mib},
		"parts that only look even": {2 * mib, mib, 3 * mib, 77},
	} {
		size := 0
		for _, n := range sizes {
			size += n
		}
		for algorithm, newHash := range map[string]func() hash.Hash{"Sha256": sha256.New, "Crc32": func() hash.Hash { return crc32.NewIEEE() }} {
			t.Run(name+", "+algorithm, func(t *testing.T) {
				t.Parallel()
				for _, key := range []string{"", "a"} {
					store := inParts(random(1, size), sizes, algorithm, newHash)
					if o := store.fill(t, key).succeeded(t); len(o.Warnings) > 0 {
						t.Errorf("the warnings are %q", o.Warnings)
					}
					store.arrived(t)
					store.damage = true
					store.fill(t, key).failed(t, forGood, "checksum mismatch")
				}
			})
		}
	}
}

func TestAnArchiveWithACompositeChecksumResumes(t *testing.T) {
	t.Parallel()
	data := tarOf(t, "f="+string(random(1, 10*mib)))
	store := inParts(data, []int{4 * mib, 4 * mib, len(data) - 8*mib}, "Sha256", sha256.New)
	var broken atomic.Bool
	s := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var first, last int
		if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last); broken.Load() && last > 9*mib {
			w = cutAfter(w, max(9*mib-first, 0))
		}
		store.ServeHTTP(w, r)
	})
	item, dir := store.item(t, "a"), t.TempDir()
	item.Unpack, item.S3.Endpoint = archive, s.URL
	broken.Store(true)
	fillAt(t, dir, item).failed(t, forNow, "EOF")
	broken.Store(false)
	s.sent.Store(0)
	if o := fillAt(t, dir, item).succeeded(t); s.sent.Load() > 2*mib || len(o.Warnings) > 0 {
		t.Errorf("it fetched %d bytes again:\n%s", s.sent.Load(), o.log)
	}
}
