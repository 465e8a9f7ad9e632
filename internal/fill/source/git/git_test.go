package git

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
)

func TestSubmoduleURL(t *testing.T) {
	parent := &url.URL{Scheme: "https", Host: "example.com", Path: "/org/site.git"}
	for address, want := range map[string]string{
		"../lib.git":                           "https://example.com/org/lib.git",
		"./lib":                                "https://example.com/org/site.git/lib",
		"git@example.com:org/lib.git":          "https://example.com/org/lib.git",
		"ssh://git@example.com:22/org/lib.git": "https://example.com/org/lib.git",
		"https://example.org/lib/":             "https://example.org/lib",
		"git@example.org:org/lib.git":          "",
		"git://example.com/lib":                "",
		"/srv/lib":                             "",
		"ext::sh -c id":                        "",
	} {
		got, err := submoduleURL(parent, address)
		if want == "" && !failure.IsPermanent(err) || want != "" && fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, %v; want %q", address, got, err, want)
		}
	}
}
