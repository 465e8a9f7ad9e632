package git

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/git/pack"
)

func isPointer(content string) bool {
	blob := &pack.Object{Size: int64(len(content))}
	copy(blob.Head[:], content)
	return mayBePointer(blob) && pointerLike.MatchString(content)
}

func TestAPointerIsKnownHoweverItWasSaved(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for range 500 {
		oid, size := strings.Repeat(fmt.Sprintf("%016x", random.Uint64()), 4), random.Int64N(1<<random.IntN(50))
		end := oneOf("\n", "\r\n", "\n\n", " \n")
		content := oneOf("", "\uFEFF") + oneOf("", "\n", "\r\n", strings.Repeat(" ", 9)) +
			"version " + oneOf("https://git-lfs.github.com/spec/v1", "https://hawser.github.com/spec/v1", "http://git-media.io/v/2") + end +
			"oid sha256:" + oneOf(oid, strings.ToUpper(oid)) + end + fmt.Sprint("size ", size) + oneOf("", end)
		if p, err := parsePointer(source.File{}, []byte(content)); !isPointer(content) || err != nil || p.OID != oid || p.Size != size {
			t.Fatalf("%q gives %s, %d bytes and %v", content, p.OID, p.Size, err)
		}
		if quoted := oneOf("> ", "A pointer:\n", "versions\n") + content; isPointer(quoted) {
			t.Fatalf("%q is taken for a pointer", quoted)
		}
	}
}

// Whatever looks like a pointer is either understood or refused.
func FuzzPointer(f *testing.F) {
	start := "version https://git-lfs.github.com/spec/v1"
	oid := "\noid sha256:" + strings.Repeat("ab", 32)
	for _, seed := range []string{oid + "\nsize 12\n", "\r" + oid + "\r\nsize 0\r\n", oid + "\nsize -1\n", "\next-0-x sha256:1" + oid + "\nsize 1\n", oid + "\nsize 99999999999999999999"} {
		f.Add(start + seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		p, err := parsePointer(source.File{}, []byte(content))
		switch {
		case err != nil && !failure.IsPermanent(err):
			t.Errorf("a retry cannot help: %v", err)
		case err != nil:
		case len(content) <= maxPointer && !isPointer(content):
			t.Errorf("%q would pass for data", content)
		case !strings.Contains(strings.ToLower(content), "oid "+p.file.Digest.String()) || !strings.HasSuffix(strings.TrimSpace(content), fmt.Sprint(p.file.Size)):
			t.Errorf("%q gives %s and %d bytes", content, p.file.Digest, p.file.Size)
		}
	})
}
