package glob

import (
	"math/rand/v2"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
)

func including(glob string) (*Filter, error) { return New(v1alpha1.Filter{Include: []string{glob}}) }

func TestKeeps(t *testing.T) {
	for _, c := range []struct{ glob, yes, no string }{
		{"*.bin", "deep/er/a.bin", "a.bin.txt"},
		{"a.json", "a.json", "sub/a.json"},
		{"./a.json", "a.json", "aXjson"},
		{"**/a.json", "a.json", "data.json"},
		{"x/**/a", "x/y/z/a", "y/x/a"},
		{"onnx/", "onnx/sub/a", "onnx2/a"},
		{"?.txt", "é.txt", "ab.txt"},
		{"part-[0-2]", "part-1", "part-3"},
		{"[!a]", "b", "a"},
		{"[^a]", "^", "b"},
		{"[]x]", "]", "y"},
		{"a[", "a[", "a"},
		{`(é)+{a,b}\`, `(é)+{a,b}\`, "éa"},
		{"*", "line\nbreak", "\x00never"},
	} {
		f, err := New(v1alpha1.Filter{Include: []string{c.glob}, Exclude: []string{"*never"}})
		if err != nil || !f.Keeps(c.yes) || f.Keeps(c.no) {
			t.Errorf("%q must keep %q and not %q (error: %v)", c.glob, c.yes, c.no, err)
		}
	}
}

func TestMayKeepIn(t *testing.T) {
	for _, c := range []struct {
		filter  v1alpha1.Filter
		yes, no string
	}{
		{v1alpha1.Filter{Exclude: []string{".git/"}}, "sub/.git", ".git"},
		{v1alpha1.Filter{Exclude: []string{"**/cache/", "a/*.log", "a"}}, "a", "b/cache"},
		{v1alpha1.Filter{Exclude: []string{"tmp*", "a/?"}}, "a", "tmp2"},
		{v1alpha1.Filter{Include: []string{"./a/b/*.txt"}}, "a", "a/c"},
		{v1alpha1.Filter{Include: []string{"a/b/"}}, "a/b/c", "ab"},
		{v1alpha1.Filter{Include: []string{"*.txt"}, Exclude: []string{"b/*"}}, "a", "b"},
	} {
		if f, err := New(c.filter); err != nil || !f.MayKeepIn(c.yes) || f.MayKeepIn(c.no) {
			t.Errorf("%+v must enter %q and not %q (error: %v)", c.filter, c.yes, c.no, err)
		}
	}
}

func TestABadGlobIsNamed(t *testing.T) {
	if _, err := including("[z-a]"); !failure.IsPermanent(err) || !strings.Contains(err.Error(), "[z-a]") {
		t.Errorf("got %v", err)
	}
}

// Where there is no slash, the standard library's globs mean the same.
func TestAgreesWithPathMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(parts ...string) (s string) {
		for range random.IntN(5) + 1 {
			s += parts[random.IntN(len(parts))]
		}
		return s
	}
	for range 5000 {
		glob, name := text("a", "b", ".", "+", "*", "?", "[ab]", "[a-c]"), text("a", "b", "c", ".", "+")
		f, err := including(glob)
		if want, _ := path.Match(glob, name); err != nil || f.Keeps(name) != want {
			t.Fatalf("%q on %q: want %t (error: %v)", glob, name, want, err)
		}
	}
}

func FuzzGlob(f *testing.F) {
	for _, seed := range []string{"a/*.b", "[!]", "[[:alpha:]]", "**/", `é\`, "[a-]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, glob string) {
		filter, err := including(glob)
		if !utf8.ValidString(glob) || err != nil && strings.Contains(glob, "-") {
			return
		}
		if err != nil {
			t.Fatalf("%q has no range, yet: %v", glob, err)
		}
		if !strings.Contains(glob, "[") && !strings.HasPrefix(glob, "./") && !filter.Keeps(glob) {
			t.Errorf("%q does not match itself", glob)
		}
	})
}
