package source

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/volprime/volprime/internal/fill/failure"
)

func TestRedact(t *testing.T) {
	r := &Redactor{}
	r.Add("1", "pass", "password/+")
	for text, want := range map[string]string{
		`Get "https://me:p@ss@host/a?sig=x&y=z": EOF`: `Get "https://host/a": EOF`,
		"GET http://host/a?sig=x: 404, is it there?":  "GET http://host/a: 404, is it there?",
		"1 password/+ password%2F%2B pass":            "1 [redacted] [redacted] [redacted]",
		"a\nprogress: 1 bytes\x1b[2J\u202e":           "a progress: 1 bytes [2J ",
	} {
		if got := r.Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestWhereCredentialsMayGo(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"https://a.example/x", "https://A.example:443/y"}:  true,
		{"http://a.example", "https://a.example"}:           true,
		{"https://a.example", "http://a.example"}:           false,
		{"https://a.example", "http://a.example:443"}:       false,
		{"https://a.example", "https://a.example:8443"}:     false,
		{"https://a.example", "https://cdn.a.example"}:      false,
		{"http://a.example:8080", "https://a.example:8443"}: false,
	} {
		from, _ := url.Parse(pair[0])
		to, _ := url.Parse(pair[1])
		if got := SameService(from, to); got != want {
			t.Errorf("sameService(%s, %s) = %v", from, to, got)
		}
	}
}

func TestRetryAfterAsADate(t *testing.T) {
	header := http.Header{"Retry-After": {time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)}}
	wait, throttled := failure.RetryAfter(ForStatus(http.ErrAbortHandler, http.StatusServiceUnavailable, header))
	if !throttled || wait < 50*time.Minute || wait > time.Hour {
		t.Errorf("got %s, %v", wait, throttled)
	}
}
