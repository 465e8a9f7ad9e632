package source

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/crc32"
	"hash/crc64"
	"net/http"
	"strings"
	"sync"
)

var nvmeTable = sync.OnceValue(func() *crc64.Table { return crc64.MakeTable(0x9a6c9329ac4bc9b5) })

// offeredAlgorithms are those that servers offer, with the quickest to compute first.
var offeredAlgorithms = []struct {
	name string
	new  func() hash.Hash
}{
	{"crc32c", func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }},
	{"crc32", func() hash.Hash { return crc32.NewIEEE() }},
	{"crc64nvme", func() hash.Hash { return crc64.New(nvmeTable()) }},
	{"sha256", sha256.New},
	{"sha1", sha1.New},
	{"sha512", sha512.New},
	{"md5", md5.New},
}

// Offered returns an incidental digest of the whole file from a reply's header, or nil. It knows the headers of
// RFC 9530 and RFC 3230, S3, Google, Azure and Artifactory. partial says that the reply is a range.
func Offered(header http.Header, partial bool) *Digest {
	if stored := header.Get("X-Goog-Stored-Content-Encoding"); stored != "" && stored != "identity" && stored != header.Get("Content-Encoding") {
		return nil
	}
	sums := map[string]string{"md5": header.Get("X-Ms-Blob-Content-Md5")}
	add := func(algorithm, sum string) {
		if sum != "" {
			sums[algorithm] = sum
		}
	}
	for _, name := range []string{"Digest", "Repr-Digest", "X-Goog-Hash"} {
		for _, pair := range strings.Split(strings.Join(header.Values(name), ","), ",") {
			algorithm, sum, _ := strings.Cut(strings.TrimSpace(pair), "=")
			add(strings.ReplaceAll(strings.ToLower(algorithm), "-", ""), strings.Trim(sum, ":"))
		}
	}
	if !partial {
		add("md5", header.Get("Content-Md5"))
	}
	// With a range, S3 may send the checksum of one part. A composite checksum is one of the parts' checksums.
	whole := !partial && !strings.EqualFold(header.Get("X-Amz-Checksum-Type"), "COMPOSITE")
	for _, a := range offeredAlgorithms {
		add(a.name, header.Get("X-Checksum-"+a.name))
		if whole {
			add(a.name, header.Get("X-Amz-Checksum-"+a.name))
		}
		if d := Incidental(a.name, a.new, sums[a.name]); d != nil {
			return d
		}
	}
	// Of any other composite, only the store can say where the parts end.
	if composite := OfferedComposite(header); composite != nil && composite.Parts == 1 && !partial {
		return composite.Over(nil)
	}
	return nil
}

// ETagDigest returns the MD5 that S3's ETag is, or nil. It is none for an object that was uploaded in parts, or is
// encrypted with a key of KMS or of the customer.
func ETagDigest(header http.Header) *Digest {
	encryption := header.Get("X-Amz-Server-Side-Encryption")
	etag := strings.Trim(header.Get("ETag"), `"`)
	if encryption != "" && encryption != "AES256" || header.Get("X-Amz-Server-Side-Encryption-Customer-Algorithm") != "" || len(etag) != 2*md5.Size {
		return nil
	}
	return Incidental(ETagMD5, md5.New, etag)
}

// ETagMD5 is the Algorithm of a digest from ETagDigest.
const ETagMD5 = "ETag's md5"

// Incidental parses a sum in hexadecimal or in base64, and returns nil for anything else.
func Incidental(algorithm string, newHash func() hash.Hash, text string) *Digest {
	if text == "" {
		return nil
	}
	size := newHash().Size()
	sum, err := hex.DecodeString(text)
	if err != nil || len(sum) != size {
		sum, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil || len(sum) != size {
		return nil
	}
	return &Digest{Algorithm: algorithm, New: newHash, Sum: sum, Incidental: true}
}
