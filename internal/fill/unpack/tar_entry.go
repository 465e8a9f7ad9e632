package unpack

import (
	"archive/tar"
	"encoding/base64"
	"fmt"
	"math"
	"net/url"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
)

// The types of entry that GNU tar and Solaris have added.
const (
	typeDumpDir          = 'D'
	typeMultiVolume      = 'M'
	typeVolumeLabel      = 'V'
	typeSolarisACL       = 'A'
	typeSolarisAttribute = 'E'
	typeSolarisPAX       = 'X'
)

const aclsAreLeftOut = "the archive's access control lists are left out"

// tarEntry returns nil for a header that stands for no file.
func tarEntry(h *tar.Header, warn func(string)) (*target.Entry, error) {
	e := &target.Entry{
		Name: h.Name, Link: h.Linkname, Size: h.Size,
		Meta: target.Meta{Mode: uint32(h.Mode & 0o7777), ModTime: h.ModTime, UID: owner(h.Uid), GID: owner(h.Gid)},
	}
	switch h.Typeflag {
	case tar.TypeXGlobalHeader, typeVolumeLabel:
		return nil, nil
	case typeSolarisACL:
		warn(aclsAreLeftOut)
		return nil, nil
	case typeSolarisAttribute:
		warn("the archive's Solaris attribute files are left out")
		return nil, nil
	case tar.TypeReg, tar.TypeCont, tar.TypeGNUSparse:
		e.Sparse = h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.map"] != ""
		if strings.HasSuffix(h.Name, "/") && h.Size == 0 {
			e.Type = target.Directory
		}
	case tar.TypeDir, typeDumpDir:
		e.Type = target.Directory
	case tar.TypeSymlink:
		e.Type = target.Symlink
	case tar.TypeLink:
		e.Type = target.HardLink
	case tar.TypeFifo:
		e.Type = target.FIFO
	case tar.TypeChar, tar.TypeBlock:
		e.Type = target.Device
	case typeMultiVolume:
		return nil, failure.Permanentf("the file is one part of a multi-volume tar archive%s", unsupported)
	default:
		// POSIX asks for this, and GNU tar does it.
		warn(fmt.Sprintf("tar entries of the unknown type %q are written as regular files", h.Typeflag))
	}
	if e.Sparse = e.Sparse || h.PAXRecords["GNU.sparse.size"] != ""; e.Sparse && e.Size > target.MaxSparseSize {
		return nil, failure.Permanentf("the sparse file %.200q is larger than the limit of %d TiB", h.Name, target.MaxSparseSize>>40)
	}
	if len(h.PAXRecords) > 0 {
		e.Attributes = attributes(h.PAXRecords, warn)
	}
	return e, nil
}

func owner(id int) int {
	if id < 0 || int64(id) >= math.MaxUint32 {
		return target.NoOwner
	}
	return id
}

// gnuEscapes are the characters that GNU tar cannot have in the key of a record.
var gnuEscapes = strings.NewReplacer("%3D", "=", "%25", "%")

// attributes returns the extended attributes among an entry's pax records.
func attributes(records map[string]string, warn func(string)) target.Attributes {
	byName := map[string]string{}
	for key, value := range records {
		if name, found := strings.CutPrefix(key, "SCHILY.xattr."); found {
			// bsdtar writes both kinds of record, and escapes more characters than GNU tar.
			if _, twice := records["LIBARCHIVE.xattr."+name]; !twice {
				byName[gnuEscapes.Replace(name)] = value
			}
		} else if name, found := strings.CutPrefix(key, "LIBARCHIVE.xattr."); found {
			name, nameErr := url.PathUnescape(name)
			decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
			if nameErr == nil && err == nil {
				byName[name] = string(decoded)
			} else {
				warn("extended attributes that cannot be decoded are left out")
			}
		} else if key == "RHT.security.selinux" {
			byName["security.selinux"] = value
		} else if strings.HasPrefix(key, "SCHILY.acl.") && !keptAsAttribute(records, key) {
			warn(aclsAreLeftOut)
		}
	}
	return target.AttributesOf(byName)
}

// keptAsAttribute reports whether the access control list in the record key also comes in the kernel's form.
func keptAsAttribute(records map[string]string, key string) bool {
	return records["SCHILY.xattr.system.posix_acl_"+strings.TrimPrefix(key, "SCHILY.acl.")] != ""
}
