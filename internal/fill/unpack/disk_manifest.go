package unpack

import (
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"path"
	"regexp"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// manifest holds the digests that an OVA's .mf file states for its other files, by their paths in lower case.
type manifest map[string]statedDigest

type statedDigest struct{ algorithm, digits string }

var manifestHashes = map[string]func() hash.Hash{"SHA1": sha1.New, "SHA256": sha256.New, "SHA512": sha512.New}

// manifestLine allows for VMware's "SHA256(name)= digits", VirtualBox's "SHA1 (name) = digits", and OpenSSL 3's "SHA2-256".
var manifestLine = regexp.MustCompile(`(?im)^\x{FEFF}?\s*SHA(?:2?-)?(1|256|512) *\((.+)\) *= *(\S+)\s*$`)

// maxManifestLines is far more than a VM has files.
const maxManifestLines = 4096

// parse adds the lines of a manifest that lies in the folder dir.
func (m *manifest) parse(dir string, text []byte) {
	if *m == nil {
		*m = manifest{}
	}
	for _, line := range manifestLine.FindAllSubmatch(text, max(maxManifestLines-len(*m), 0)) {
		(*m)[strings.ToLower(path.Join(dir, string(line[2])))] = statedDigest{"SHA" + string(line[1]), strings.ToLower(string(line[3]))}
	}
}

func (m manifest) lookUp(name string) (statedDigest, bool) {
	d, stated := m[strings.ToLower(name)]
	return d, stated
}

// check compares the hash of all of the named file with the digest.
func (d statedDigest) check(name string, h hash.Hash) error {
	if got := hex.EncodeToString(h.Sum(nil)); got != d.digits {
		return failure.Permanentf("the file is corrupt: checksum mismatch: its manifest states the %s of %.200q as %.128q, and it is %q", d.algorithm, name, d.digits, got)
	}
	return nil
}
