package report

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestLastProgress(t *testing.T) {
	for log, want := range map[string]*Progress{
		"":                                                nil,
		"progress: 12/34 bytes":                           {12, 34},
		"progress: 12 bytes, 3 MiB/s\n":                   {12, 0},
		"progress: 1/9 bytes\r\nother\r\n":                {1, 9},
		"progress: 1/9 bytes\nprogress: 2/9":              {1, 9},
		"progress: 1 bytes\nprogress: 2 bytes":            {2, 0},
		"progress: 10/9 bytes":                            {10, 0},
		"progress: 1 bytes\n" + WaitingLine + "\nother\n": nil,
		WaitingLine + "\nprogress: 2 bytes\n":             {2, 0},
		"progress: -1/9 bytes":                            nil,
		"progress: 1/9 bytesize":                          nil,
		"no progress: 1/9 bytes":                          nil,
		"progress: 99999999999999999999 bytes ":           nil,
	} {
		got, ok := LastProgress([]byte(log))
		if ok != (want != nil) || ok && got != *want {
			t.Errorf("LastProgress(%q) = %v, %v; want %v", log, got, ok, want)
		}
	}
}

func TestACutLogIsNeverMisread(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		want := Progress{Done: rng.Int64N(1 << 50)}
		want.Total = rng.Int64N(2) * (want.Done + rng.Int64N(1<<50))
		line := want.Line()
		for n := range len(line) + 1 {
			if got, ok := LastProgress([]byte(line[:n])); ok != (n == len(line)) || ok && got != want {
				t.Fatalf("LastProgress(%q) = %v, %v", line[:n], got, ok)
			}
		}
	}
}

func TestResultSurvivesWith64Items(t *testing.T) {
	want := Result{Message: "filled", Bytes: 1 << 50, Revisions: slices.Repeat([]string{strings.Repeat("a", 48)}, 64)}
	if got := ParseResult(string(want.Encode())); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEncodeAlwaysFits(t *testing.T) {
	long := strings.Repeat("é\"<", 3000)
	for _, n := range []int{0, 1, 64, 5000} {
		data := Result{Message: long, Bytes: 7, Revisions: slices.Repeat([]string{long[:99]}, n)}.Encode()
		got := ParseResult(string(data))
		if len(data) > MaxSize || got.Bytes != 7 || !strings.HasPrefix(long, got.Message) || n <= 64 && len(got.Revisions) != n {
			t.Errorf("%d revisions: %d bytes, parsed as %v", n, len(data), got)
		}
	}
}

func TestOtherTextIsTheMessage(t *testing.T) {
	for _, text := range []string{"", "disk full", `{"message":"x"}`, `{"volprimeResult":1`, "null"} {
		if got := ParseResult(text + "\n"); !reflect.DeepEqual(got, Result{Message: text}) {
			t.Errorf("ParseResult(%q) = %v", text, got)
		}
	}
}

func TestWarningsAreFewAndDistinct(t *testing.T) {
	var r Result
	for i := range 40 {
		r.Warn(strings.Repeat("w", 1+i/2))
	}
	want := []string{"w", "ww", "www", "wwww", "wwwww", "wwwwww", "wwwwwww", moreWarnings}
	if got := ParseResult(string(r.Encode())).Warnings; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongWarningsLeaveRevisionsWhole(t *testing.T) {
	r := Result{Revisions: slices.Repeat([]string{strings.Repeat("a", 48)}, 64)}
	for i := range MaxWarnings {
		r.Warn(strings.Repeat(string(rune('a'+i)), 5000))
	}
	got := ParseResult(string(r.Encode()))
	if !slices.Equal(got.Revisions, r.Revisions) || len(got.Warnings) == 0 || len(got.Warnings[0]) < 100 {
		t.Errorf("got %v", got)
	}
}
