package unpack

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/vmdisk"
)

// rank says how likely a file of an archive is to be its disk.
type rank int

const (
	// notDisk is a text, a picture, or a file that a hypervisor keeps beside its disks.
	notDisk rank = iota
	// maybeDisk is data of no known kind, or an ISO image, which beside a disk is in the VM's CD drive.
	maybeDisk
	// surelyDisk has the signature or the name of a disk image.
	surelyDisk
	// askedFor is named by the item's member, or is an appliance that may hold it.
	askedFor
)

var (
	applianceEndings = []string{".ova", ".box"}
	imageEndings     = append([]string{".img", ".raw", ".qcow2", ".qcow", ".vmdk", ".vhd", ".vhdx", ".avhd", ".avhdx", ".vdi"}, applianceEndings...)
	// Hyper-V keeps a guest's firmware state, .vmgs, as a fixed VHD.
	sideEndings = []string{".ovf", ".mf", ".cert", ".nvram", ".vmx", ".vmxf", ".vmsd", ".vmsn", ".vmss", ".vmem", ".vmcx", ".vmgs", ".vmrs", ".vbox", ".sav", ".log"}
)

// member is a file of an archive.
type member struct {
	name string
	size int64
	rank rank
	// offset is where the file lies in a plain tar archive.
	offset int64
}

// maxListed members are remembered, and named in a message.
const maxListed = 16

// choice finds the one disk among the files of an archive, which it is shown one by one.
type choice struct {
	// want is the item's member.
	want string
	// meant lets an archive's only file be the disk, whatever it looks like.
	meant bool
	// listed are the likeliest files, in falling order, of as many as files.
	listed []*member
	files  int
	// described holds the sizes that VMDK descriptors state for raw disks, by the disks' paths.
	described map[string]uint64
	manifest  manifest
}

// maxSideFile is how much of a descriptor or a manifest is read, and the size of a file that is small beside any disk.
const maxSideFile = 1 << 20

// startSize is how much of a file's start add needs.
func startSize(name string, size int64) int64 {
	if ending := innerEnding(name); size <= maxSideFile && (ending == ".mf" || ending == ".vmdk") {
		return size
	}
	return min(size, headSize)
}

func cleanMember(name string) string { return path.Clean("/" + name)[1:] }

// add takes a file with the start of its content. It returns the file if it is the likeliest so far, and may be a disk.
func (c *choice) add(name string, size int64, start []byte) (*member, error) {
	m := &member{name: cleanMember(name), size: size}
	// macOS adds a file of metadata to each that it packs.
	if strings.HasPrefix(path.Base(m.name), "._") {
		return nil, nil
	}
	if partOfDisk.MatchString(strings.ToLower(m.name)) && (c.want == "" || m.name == cleanMember(c.want)) {
		return nil, partOfDiskError(m.name)
	}
	if head := start[:min(len(start), headSize)]; c.want != "" && m.name == cleanMember(c.want) && sniff(head).raw() {
		// An OVA's description is easily taken for the appliance itself.
		if what := document(head, size); what != "" {
			return nil, failure.Permanentf("member names %.200q, which is %s and not %s", m.name, what, wantDisk)
		}
	}
	m.rank = c.rank(m, start)
	if innerEnding(m.name) == ".mf" {
		c.manifest.parse(path.Dir(m.name), start)
	}
	at := slices.IndexFunc(c.listed, func(other *member) bool {
		return m.rank > other.rank || m.rank == maybeDisk && other.rank == maybeDisk && m.size > other.size
	})
	if c.files++; at < 0 {
		at = len(c.listed)
	}
	c.listed = slices.Insert(c.listed, at, m)[:min(len(c.listed)+1, maxListed)]
	if at > 0 || !c.eligible(m) {
		return nil, nil
	}
	return m, nil
}

func (c *choice) eligible(m *member) bool {
	return m.rank == askedFor || c.want == "" && (m.rank > notDisk || c.meant && c.files == 1 && c.described == nil)
}

func (c *choice) rank(m *member, start []byte) rank {
	head, ending := start[:min(len(start), headSize)], innerEnding(m.name)
	if c.want != "" && (m.name == cleanMember(c.want) || slices.Contains(applianceEndings, ending) && !slices.Contains(applianceEndings, innerEnding(c.want))) {
		return askedFor
	}
	if raw, size := vmdisk.DescribedRawDisk(start); raw != "" && len(c.described) < maxListed {
		if c.described == nil {
			c.described = map[string]uint64{}
		}
		c.described[path.Join(path.Dir(m.name), raw)] = size
		return notDisk
	}
	switch f := sniff(head); {
	case slices.Contains(sideEndings, ending), strings.HasSuffix(m.name, "-ctk.vmdk"):
		return notDisk
	case slices.Contains(imageEndings, ending), f == format(vmdisk.Identify(head)):
		return surelyDisk
	case f == formatEmpty, f == formatHTML, f.raw() && document(head, m.size) != "":
		return notDisk
	}
	return maybeDisk
}

// found reports whether the archive holds a file that may be the disk.
func (c *choice) found() bool { return len(c.listed) > 0 && c.eligible(c.listed[0]) }

// decide returns the disk, once all files have been added. diskSize is that of the likeliest one if it is known.
func (c *choice) decide(diskSize int64) (*member, error) {
	if !c.found() {
		return nil, c.notFound()
	}
	first := c.listed[0]
	small := max(first.size, diskSize) / 4
	if first.rank >= surelyDisk {
		small = max(small, maxSideFile)
	}
	disks := slices.DeleteFunc(slices.Clone(c.listed), func(m *member) bool {
		return m != first && (!c.eligible(m) || m.rank == maybeDisk && m.size <= small)
	})
	switch size := max(first.size, diskSize); {
	case len(disks) > 1 && disks[1].name == first.name:
		return nil, failure.Permanentf("the archive holds %.200q more than once; pack it again with only the disk that is meant", first.name)
	case len(disks) > 1:
		return nil, failure.Permanentf("the archive holds several disks, so set the item's member to one of them: %s", c.names(disks))
	case first.rank == maybeDisk && c.files > 1 && diskSize%sectorSize != 0:
		return nil, c.notFound()
	case c.described[first.name] > uint64(size):
		return nil, failure.Permanentf("the file is truncated: %.200q has %d bytes, and its descriptor states %d", first.name, size, c.described[first.name])
	}
	return first, nil
}

func (c *choice) notFound() error {
	switch {
	case c.files == 0:
		return failure.Permanentf("the file is not %s: it is an archive without a file in it", wantDisk)
	case c.want != "":
		return failure.Permanentf("the archive has no member %.200q; it holds %s", c.want, c.names(c.listed))
	}
	for name := range c.described {
		return failure.Permanentf("the archive holds a VMDK descriptor whose extent is in another file, %.200q, and not that file", name)
	}
	return failure.Permanentf("the file is not %s: it is an archive with no disk among its files, which are %s; if one of them is, set the item's member to it",
		wantDisk, c.names(c.listed))
}

func (c *choice) names(members []*member) string {
	var names []string
	for _, m := range members {
		names = append(names, fmt.Sprintf("%.200q", m.name))
	}
	more := ""
	if len(members) == maxListed && c.files > maxListed {
		more = " and more"
	}
	return strings.Join(names, ", ") + more
}
