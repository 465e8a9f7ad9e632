package target

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/volprime/volprime/internal/fill/failure"
)

func describe(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	must(t, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		what, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			content, _ := os.ReadFile(name)
			what = string(content[:min(len(content), 8)])
		}
		tree[name[len(dir):]] = fmt.Sprint(info.Mode(), what)
		return nil
	}))
	return tree
}

// build applies a program of three bytes to an entry, on so few names that they keep meeting. If serial is set, it
// waits for each entry. It checks that nothing outside the stage was touched.
func build(t *testing.T, outside string, program []byte, serial bool) (tree map[string]string, failures []int) {
	must(t, os.WriteFile(filepath.Join(outside, "a"), []byte("safe"), 0o644))
	before := describe(t, outside)
	volume := filepath.Join(outside, "volume")
	must(t, os.Mkdir(volume, 0o755))
	d, err := OpenDir(volume, func(string) {})
	must(t, err)
	stage := d.Stage("")
	must(t, d.Prepare(nil))
	// Its syncs are not under test, and take long on a busy machine.
	must(t, d.flusher.close())
	names := []string{"a", "b", "a/a", "a/b", "b/a", "b/b", "a/a/a", "b/a/b", "a/../b", ".", "..", "../../../a", "../../..", outside, outside + "/a"}
	tr := stage.Tree()
	for i := 0; i+3 <= min(len(program), 300); i += 3 {
		e := &Entry{Name: names[int(program[i+1])%len(names)], Link: names[int(program[i+2])%len(names)], Meta: Meta{Mode: 0o777, UID: NoOwner, GID: NoOwner}}
		content := fmt.Append(nil, i)
		switch op := program[i] % 10; op {
		case 8:
			tr.BeginLayer()
		case 9:
			if err := tr.Hide(e.Name, []string{"", "a", "b"}[program[i+2]%3]); err != nil {
				failures = append(failures, i)
			}
		default:
			if e.Type = []Type{Regular, Regular, Regular, Regular, Directory, Symlink, Symlink, HardLink}[op]; op == 0 {
				content = append(content, make([]byte, smallFile)...)
			}
			e.Size = int64(len(content))
			if err := tr.Add(e, bytes.NewReader(content)); failure.IsPermanent(err) {
				failures = append(failures, i)
			} else {
				must(t, err)
			}
		}
		if serial {
			must(t, tr.writers.drain())
		}
	}
	must(t, tr.Close())
	tree = describe(t, filepath.Join(volume, StateDir, "0"))
	d.release()
	for name := range describe(t, volume) {
		if name != "" && name != "/"+StateDir && name != "/"+StateDir+"/journal" && !strings.HasPrefix(name, "/"+StateDir+"/0") {
			t.Errorf("%s is outside the stage", name)
		}
	}
	must(t, os.RemoveAll(volume))
	if diff := cmp.Diff(before, describe(t, outside)); diff != "" {
		t.Errorf("something outside changed:\n%s", diff)
	}
	return tree, failures
}

func FuzzTree(f *testing.F) {
	for seed := range byte(60) {
		program := make([]byte, 60)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(program)
		f.Add(program)
	}
	f.Fuzz(func(t *testing.T, program []byte) {
		outside := t.TempDir()
		want, wantFailures := build(t, outside, program, true)
		got, failures := build(t, outside, program, false)
		if diff := cmp.Diff(want, got) + cmp.Diff(wantFailures, failures); diff != "" {
			t.Errorf("writing side by side gives another result:\n%s", diff)
		}
	})
}
