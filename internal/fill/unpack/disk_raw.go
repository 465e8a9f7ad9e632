package unpack

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
)

// A raw disk has no signature, so it is whatever is not known to be something else.

type signature struct {
	magic string
	what  format
}

// wrappers may hold a disk, but never are one.
var wrappers = []signature{
	{"\x89LZO\x00\r\n\x1a\n", "lzop data"},
	{"LRZI", "lrzip data"},
	{"\xff\x06\x00\x00sNaPpY", "Snappy data"},
	{"\xff\x06\x00\x00S2sTwO", "S2 data"},
	{"MSCF\x00\x00\x00\x00", "a cabinet archive"},
	{"MSWIM\x00\x00\x00", "a Windows WIM or ESD archive"},
	{"xar!\x00\x1c", "a xar archive"},
	{"!<arch>\n", "an ar archive or a Debian package"},
	{"\xed\xab\xee\xdb", "an RPM package"},
	{"070701", "a cpio archive"},
	{"070702", "a cpio archive"},
	{"070707", "a cpio archive"},
	{"VMA\x00\x00\x00\x00\x01", "a Proxmox VMA backup"},
	{"\x3a\xff\x26\xed", "an Android sparse image"},
	{"EVF\x09\r\n\xff\x00", "an EWF image"},
	{"partclone-image", "a Partclone image"},
	{"shdw\x00\x00\x00\x01", "an Apple ASIF image"},
	{"encrcdsa", "an encrypted Apple disk image"},
	{"Salted__", "data that OpenSSL encrypted"},
	{"age-encryption.org/", "data that age encrypted"},
	{"-----BEGIN PGP ", "a PGP message or signature"},
	{"d8:announce", "a torrent file"},
}

// documents are files of other kinds, which someone may yet want on a device.
var documents = []signature{
	{"%PDF-", "a PDF document"},
	{"\x89PNG\r\n\x1a\n", "a PNG picture"},
	{"\xff\xd8\xff\xe0", "a JPEG picture"},
	{"\xff\xd8\xff\xe1", "a JPEG picture"},
	{"GIF87a", "a GIF picture"},
	{"GIF89a", "a GIF picture"},
	{"\x7fELF", "an ELF program"},
	{"MZ\x90\x00\x03\x00", "a Windows program"},
	{"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "a Windows installer or an Office document"},
}

func match(list []signature, head []byte) format {
	for _, s := range list {
		if bytes.HasPrefix(head, []byte(s.magic)) {
			return s.what
		}
	}
	return ""
}

// document says what kind of document or text a file is, or "". size may be unknown.
func document(head []byte, size int64) format {
	if what := match(documents, head); what != "" || !strings.HasPrefix(http.DetectContentType(head), "text/") {
		return what
	}
	text := bytes.TrimSpace(bytes.TrimPrefix(head, []byte("\uFEFF")))
	switch {
	case startsJSON(text):
		return "JSON text"
	case xmlStart.Match(text):
		return "XML text"
	case size >= 0 && size%sectorSize != 0:
		return "plain text"
	}
	return ""
}

var xmlStart = regexp.MustCompile(`^<[?!]?[A-Za-z][^<>]*>`)

func startsJSON(text []byte) bool {
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	return len(text) > 0 && (text[0] == '{' || text[0] == '[') && (err == nil || errors.Is(err, io.ErrUnexpectedEOF))
}

const writeAsItIs = "to write it as it is, set unpack: None"

// refuseByHead fails for content in no format of ours that is still no raw disk. It does not quote the content, since a
// server's message may repeat a credential.
func (r DiskRequest) refuseByHead(c *content, size int64) error {
	if r.depth > 0 && len(c.compressions) == 0 {
		// A server's message does not come in an archive, so plain text under a disk's name was put there on purpose.
		size = unknownSize
	}
	what, hint := match(wrappers, c.head), unsupported
	if what == "" && !r.Meant {
		if what, hint = document(c.head, size), "; "+writeAsItIs; strings.HasSuffix(string(what), " text") {
			hint = ", perhaps an error message: check the URL and the credentials, or " + writeAsItIs
		}
	}
	if what == "" {
		return nil
	}
	return (&content{format: what + format(hint), compressions: c.compressions}).unexpected(wantDisk)
}

// refuseByName fails for a raw disk whose name promises another format. It is then an image that lost its signature,
// as a fixed VHD does when it is cut short, or one in a format that has none.
func (r DiskRequest) refuseByName(c *content) error {
	name := strings.ToLower(path.Base(r.Name))
	stem := trimCompression(name)
	ending := path.Ext(stem)
	switch {
	case partOfDisk.MatchString(stem):
		return partOfDiskError(r.Name)
	case len(c.compressions) == 0 && stem != name && !looksLikeDisk(c.head):
		ending = path.Ext(name)
	case r.Meant, strings.HasSuffix(stem, "-flat.vmdk"):
		return nil
	case slices.Contains([]string{".vhd", ".vhdx", ".vdi"}, ending):
		// A fixed VHD starts like a raw disk, and so do the others if their first sector is wiped.
	case slices.Contains([]string{".qcow2", ".vmdk", ".ova", ".box", ".tar", ".zip", ".7z", ".dmg"}, ending) && !looksLikeDisk(c.head):
		// People give these endings to raw disks too, so one that starts like a disk passes.
	default:
		return nil
	}
	return failure.Permanentf("the file is truncated, corrupt or in no known format: its name ends in %s, but it has no signature of that format; if it is a raw disk, give it another name, or %s",
		ending, writeAsItIs)
}

// partOfDisk matches the extents of a split VMDK, and the chunks of a file in an OVA.
var partOfDisk = regexp.MustCompile(`(-[fs]\d{3}\.vmdk|\.vmdk(\.gz)?\.\d{9})$`)

func partOfDiskError(name string) error {
	return failure.Permanentf("%.200q is one extent or chunk of a disk that is split over several files%s; make one file of them with `qemu-img convert` or `ovftool`",
		name, unsupported)
}

// looksLikeDisk knows a boot sector, the empty one that most filesystems and ISO images leave, and those that leave none.
func looksLikeDisk(head []byte) bool {
	const jump = 0xeb
	if len(head) < sectorSize {
		return false
	}
	return head[0] == jump || string(head[sectorSize-2:sectorSize]) == "\x55\xaa" || allZeros(head[:sectorSize]) ||
		slices.Contains([]string{"XFSB", "hsqs", "LUKS"}, string(head[:4]))
}
