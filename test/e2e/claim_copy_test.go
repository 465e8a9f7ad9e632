package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/test/cluster"
)

func TestCopyOfAClaimKeepsWhatCpKeeps(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.enforce("baseline")
	class := s.StorageClass(t, cluster.Class{})
	original := s.AwaitBound(s.CreateClaim(cluster.Claim("original", class)))
	from, _ := s.Driver.Volume(original.Spec.VolumeName)
	in := func(dir, script string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}
	in(from.Path, `mkdir -p private/empty; echo secret >private/key; ln private/key hard; ln -s private/key soft; mkfifo pipe; echo run >tool
		echo a >holes; truncate -s 1G holes; echo b >>holes; chown -hR 999:998 private soft tool; chmod 700 private; chmod 4750 tool; chmod 400 hard
		touch -h -d '2001-02-03 04:05:06.789' soft hard private`)
	check(t, unix.Setxattr(from.Path+"/tool", "user.note", []byte("kept"), 0))

	s.applySource("original", "items: [{persistentVolumeClaim: {name: original}}]\npod: {securityContext: {runAsUser: 0, runAsNonRoot: false}}")
	claim := s.createClaim("copy", class, "original")
	s.awaitFilled(claim)
	to, _ := s.Driver.Volume(s.Current(claim).Spec.VolumeName)
	const describe = `find . -mindepth 1 -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; cat hard tool; stat -c %s holes; tail -c 2 holes; du -m holes`
	if want, got := in(from.Path, describe), in(to.Path, describe); got != want || !strings.Contains(got, "./tool f 4750 999:998") {
		t.Errorf("the copy has\n%s\nand the original\n%s", got, want)
	}
	note := make([]byte, 16)
	if n, err := unix.Getxattr(to.Path+"/tool", "user.note", note); err != nil || string(note[:n]) != "kept" {
		t.Errorf("the attribute is %q: %v", note, err)
	}
}
