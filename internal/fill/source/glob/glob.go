// Package glob chooses files by an item's include and exclude, as the Hugging Face Hub and `aws s3 sync` do: "*" also
// matches "/".
package glob

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
)

// Filter is a compiled v1alpha1.Filter.
type Filter struct {
	spec             v1alpha1.Filter
	include, exclude []*regexp.Regexp
}

// New compiles the globs.
func New(spec v1alpha1.Filter) (f *Filter, err error) {
	f = &Filter{spec: spec}
	if f.include, err = compile(spec.Include); err != nil {
		return nil, failure.Permanentf("include: %w", err)
	}
	if f.exclude, err = compile(spec.Exclude); err != nil {
		return nil, failure.Permanentf("exclude: %w", err)
	}
	return f, nil
}

// Keeps reports whether the file at this path of the tree is wanted.
func (f *Filter) Keeps(path string) bool {
	matches := func(glob *regexp.Regexp) bool { return glob.MatchString(path) }
	return (len(f.include) == 0 || slices.ContainsFunc(f.include, matches)) && !slices.ContainsFunc(f.exclude, matches)
}

// MayKeepIn is false for a folder below which the globs are seen to keep no path.
func (f *Filter) MayKeepIn(folder string) bool {
	folder += "/"
	for i, glob := range f.spec.Exclude {
		if (strings.HasSuffix(glob, "*") || strings.HasSuffix(glob, "/")) && f.exclude[i].MatchString(folder) {
			return false
		}
	}
	return len(f.include) == 0 || slices.ContainsFunc(f.spec.Include, func(glob string) bool {
		glob = strings.TrimPrefix(glob, "./")
		if at := strings.IndexAny(glob, "*?["); at >= 0 {
			glob = glob[:at]
		}
		return strings.HasPrefix(glob, folder) || strings.HasPrefix(folder, glob)
	})
}

// NothingLeft is the error for a tree of which no file was kept. example is one of the files that it has.
func (f *Filter) NothingLeft(tree string, files int, example string) error {
	if files == 0 {
		return failure.Refusedf("%s is empty: it holds no files", tree)
	}
	return failure.Refusedf("the globs match nothing in %s: include %q and exclude %q leave none of its %d files, such as %q",
		tree, f.spec.Include, f.spec.Exclude, files, example)
}

func compile(globs []string) ([]*regexp.Regexp, error) {
	compiled := make([]*regexp.Regexp, len(globs))
	for i, glob := range globs {
		var err error
		if compiled[i], err = regexp.Compile(translate(glob)); err != nil {
			return nil, fmt.Errorf("the glob %q has a range that runs backwards", glob)
		}
	}
	return compiled, nil
}

// translate turns a glob into a regular expression.
func translate(glob string) string {
	if strings.HasSuffix(glob, "/") {
		glob += "*"
	}
	var out strings.Builder
	out.WriteString(`(?s)^`)
	for rest := strings.TrimPrefix(glob, "./"); rest != ""; {
		width := 1
		switch set := setAt(rest); {
		case strings.HasPrefix(rest, "**/"):
			// As in .gitignore, this also matches no folder at all.
			out.WriteString(`(?:.*/)?`)
			width = 3
		case rest[0] == '*':
			out.WriteString(`.*`)
		case rest[0] == '?':
			out.WriteString(`.`)
		case set != "":
			members, negated := strings.CutPrefix(set[1:len(set)-1], "!")
			out.WriteByte('[')
			if negated {
				out.WriteByte('^')
			}
			out.WriteString(regexp.QuoteMeta(members) + "]")
			width = len(set)
		default:
			out.WriteString(regexp.QuoteMeta(rest[:1]))
		}
		rest = rest[width:]
	}
	return out.String() + `$`
}

// setAt returns the "[...]" with which glob starts, if it does. A set's first member may be "]".
func setAt(glob string) string {
	first := 1
	if strings.HasPrefix(glob, "[!") {
		first = 2
	}
	if glob[0] != '[' || len(glob) <= first {
		return ""
	}
	end := strings.IndexByte(glob[first+1:], ']')
	if end < 0 {
		return ""
	}
	return glob[:first+1+end+1]
}
