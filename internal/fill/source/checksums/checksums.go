// Package checksums reads lists of digests, in the forms that GNU's and BSD's tools write.
package checksums

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
)

// Entry is all that a list says of one file.
type Entry struct {
	// Name is a clean path, and empty for a digest that stands alone.
	Name string
	// Digest is nil if the list has only other algorithms than SHA-256 and SHA-512 for the file.
	Digest *source.Digest
}

// List has each name once, in the order of the text.
type List []Entry

var (
	gnuLine = regexp.MustCompile(`^([0-9a-fA-F]{32,128})(?:(?: [ *]|[ \t])(.+)|\s*)$`)
	bsdLine = regexp.MustCompile(`^([\w/-]+) ?\((.+)\) ?= ?([0-9a-fA-F]+)\s*$`)
	// unescape undoes what GNU's tools do to the name in a line that starts with a backslash.
	unescape = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// Parse reads a list, which may be wrapped in a PGP signature. It does not check the signature. It refuses a line that
// it cannot read, because that may name a file which would then be missing.
func Parse(text []byte) (List, error) {
	var list List
	places := map[string]int{}
	var inHeader, signed, inSignature bool
	number := 0
	for raw := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		number++
		line := strings.TrimLeft(strings.TrimRight(string(raw), "\r\n"), " \t")
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "-----BEGIN PGP SIGNED MESSAGE-----":
			inHeader, signed = true, true
		case inHeader:
			inHeader = trimmed != ""
		case trimmed == "-----BEGIN PGP SIGNATURE-----":
			inSignature, signed = true, false
		case inSignature:
			inSignature = trimmed != "-----END PGP SIGNATURE-----"
		case trimmed == "", trimmed[0] == '#':
		default:
			entry, ok := parseLine(strings.TrimPrefix(line, "- "))
			if !ok {
				return nil, malformed(number, trimmed)
			}
			if _, seen := places[entry.Name]; !seen {
				places[entry.Name], list = len(list), append(list, Entry{Name: entry.Name})
			}
			if err := list[places[entry.Name]].add(entry.Digest); err != nil {
				return nil, err
			}
		}
	}
	if signed {
		return nil, failure.Refusedf("it is cut short: its PGP signature is missing")
	}
	if !slices.ContainsFunc(list, func(e Entry) bool { return e.Digest != nil }) {
		return nil, failure.Refusedf("it has no SHA-256 or SHA-512 digest")
	}
	return list, nil
}

// malformed does not quote the line, since a server's page may repeat a credential.
func malformed(number int, line string) error {
	if line[0] == '<' {
		return failure.Refusedf("it is an HTML page or other markup, not a list of digests")
	}
	return failure.Refusedf(`line %d is neither "DIGEST  NAME" nor "SHA256 (NAME) = DIGEST"`, number)
}

func parseLine(line string) (entry Entry, ok bool) {
	line, escaped := strings.CutPrefix(line, `\`)
	var algorithm, digits string
	if fields := gnuLine.FindStringSubmatch(line); fields != nil {
		digits, entry.Name = fields[1], fields[2]
		// The lengths of MD5, SHA-1, SHA-224 and SHA-384 are known too. Any other is a line that was cut.
		if algorithm, ok = map[int]string{32: "", 40: "", 56: "", 64: "SHA256", 96: "", 128: "SHA512"}[len(digits)]; !ok {
			return entry, false
		}
	} else if fields := bsdLine.FindStringSubmatch(line); fields != nil {
		algorithm, entry.Name, digits = strings.ToUpper(fields[1]), fields[2], fields[3]
	} else {
		return entry, false
	}
	if escaped {
		entry.Name = unescape.Replace(entry.Name)
	}
	// "-" is what the tools call their standard input.
	if entry.Name = path.Clean(entry.Name); entry.Name == "." || strings.TrimSpace(entry.Name) == "" || entry.Name == "-" {
		entry.Name = ""
	}
	var err error
	switch algorithm {
	case "SHA256", "SHA2-256", "SHA-256":
		entry.Digest, err = source.SHA256(digits)
	case "SHA512", "SHA2-512", "SHA-512":
		entry.Digest, err = source.SHA512(digits)
	}
	return entry, err == nil
}

func (e *Entry) add(digest *source.Digest) error {
	for known := e.Digest; known != nil && digest != nil; known = known.Also {
		if known.Algorithm != digest.Algorithm {
			continue
		}
		if !bytes.Equal(known.Sum, digest.Sum) {
			return failure.Refusedf("it has two different %s digests for %.200q", digest.Algorithm, e.Name)
		}
		return nil
	}
	e.Digest = e.Digest.And(digest)
	return nil
}

// Find returns the digest of the file at a path, which starts at the list's folder if the file is below that. Lists are
// often made in another folder than they are served from, so the closest name will do, if it is the only one.
func (l List) Find(name string) (*source.Digest, error) {
	for _, fits := range []func(Entry) bool{
		func(e Entry) bool { return e.Name == name },
		func(e Entry) bool { return strings.HasSuffix(name, "/"+e.Name) && strings.Contains(e.Name, "/") },
		func(e Entry) bool { return e.Name == path.Base(name) },
		func(e Entry) bool { return path.Base(e.Name) == path.Base(name) },
		func(e Entry) bool { return e.Name == "" && len(l) == 1 },
	} {
		found := slices.DeleteFunc(slices.Clone(l), func(e Entry) bool { return !fits(e) })
		switch {
		case len(found) > 1:
			return nil, failure.Refusedf("both %.200q and %.200q could be the file", found[0].Name, found[1].Name)
		case len(found) == 1 && found[0].Digest != nil:
			return found[0].Digest, nil
		case len(found) == 1:
			return nil, failure.Refusedf("it has no SHA-256 or SHA-512 for %.200q", found[0].Name)
		}
	}
	return nil, failure.Refusedf("it does not name the file %.200q, only others, such as %.200q", path.Base(name), l[0].Name)
}
