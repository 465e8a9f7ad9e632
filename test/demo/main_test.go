package main

import (
	"strings"
	"testing"

	"github.com/volprime/volprime/test/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func TestDemo(t *testing.T) {
	cluster.NeedRoot(t)
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	for _, want := range []string{greeting, "gone: the claim slow\n\nThe driver holds 1 disk", "3 claims of 4.0 MiB each, and the web server sent 4.0 MiB"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the demo did not print %q:\n%s", want, &out)
		}
	}
}
