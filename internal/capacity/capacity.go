// Package capacity turns what data takes into the size of a claim that holds it.
package capacity

import "math"

const (
	mib = 1 << 20
	gib = 1 << 30
	// BlockSize is the unit in which file systems store content.
	BlockSize = 4096
	// vast is more than any volume holds, and leaves room for sums. A source may make its sizes up.
	vast = 1 << 60

	// entryCost covers XFS's inode, a folder's entry and the worker's record of a file, but for the name.
	entryCost = 768
	// maxInline is how much of a link's target, or of extended attributes, an inode holds itself.
	maxInline = 59
)

// Usage is what data takes on a file system. The zero value is an empty volume.
type Usage struct {
	// Bytes counts whole blocks, and what each name costs.
	Bytes  int64
	Inodes int64
	// Names is the length of all names together.
	Names int64
}

// Sum adds two sizes, and never overflows.
func Sum(a, b int64) int64 { return min(min(a, vast)+min(b, vast), vast) }

// Add counts other data beside this.
func (u *Usage) Add(other Usage) {
	u.Bytes, u.Inodes, u.Names = Sum(u.Bytes, other.Bytes), Sum(u.Inodes, other.Inodes), Sum(u.Names, other.Names)
}

// AddFile counts a file that stores so many bytes. base is the last part of its path.
func (u *Usage) AddFile(base string, stored int64) {
	u.AddName(base)
	u.Add(Usage{Bytes: roundUp(stored, BlockSize), Inodes: 1})
}

// AddFolder counts a folder, without its content.
func (u *Usage) AddFolder(base string) { u.AddFile(base, BlockSize) }

// AddName counts a further name of a file. A folder's blocks may be half empty, and a name is in two folders while the
// worker moves it into place.
func (u *Usage) AddName(base string) {
	u.Add(Usage{Bytes: entryCost + 4*int64(len(base)), Names: int64(len(base))})
}

// AddBeside counts what is kept with an inode: a link's target, or extended attributes.
func (u *Usage) AddBeside(length int64) {
	if length > maxInline {
		u.Bytes = Sum(u.Bytes, roundUp(length, BlockSize))
	}
}

// layout is what mkfs keeps for itself, by default, of a volume whose size lies between from and to.
type layout struct {
	from, to int64
	// fixed is mostly the journal. share is the inode tables, and what is reserved for root and for metadata.
	fixed int64
	share float64
	// bytesPerInode of the volume give one inode.
	bytesPerInode int64
}

// xfsFloor is the smallest volume that mkfs.xfs takes.
const xfsFloor = 300 * mib

var layouts = []layout{
	// ext4. Below 512 MiB it has four times as many inodes, so a volume of 600 MiB may hold fewer files than one of 400.
	{0, 128 * mib, 6 * mib, 0.15, 4 << 10},
	{128 * mib, 512 * mib, 18 * mib, 0.15, 4 << 10},
	{512 * mib, 1 * gib, 36 * mib, 0.08, 16 << 10},
	{1 * gib, 2 * gib, 52 * mib, 0.08, 16 << 10},
	{2 * gib, 16 * gib, 88 * mib, 0.08, 16 << 10},
	{16 * gib, vast, 24 * mib, 0.085, 16 << 10},
	// XFS, which lets inodes take a quarter of the volume.
	{xfsFloor, vast, 104 * mib, 0.04, 2 << 10},
}

// spareInodes are the file system's own and the worker's, and those that a new volume loses to rounding.
const spareInodes = 256

// Below 512 MiB, ext4 has blocks of 1 KiB, with which a folder's index is full at about 5 MiB of names.
const (
	largeBlocksFrom    = 512 * mib
	maxSmallBlockNames = 3 * mib
)

// Suggest returns a tidy size from which on every volume holds the data, for a user who is not root, with the defaults
// of ext4 or of XFS. It may be less than XFS's smallest volume, which ForClass allows for.
func Suggest(u Usage) int64 {
	var size float64
	if u.Names > maxSmallBlockNames {
		size = largeBlocksFrom
	}
	for _, l := range layouts {
		need := max(float64(u.Bytes+l.fixed)/(1-l.share), float64(u.Inodes+spareInodes)*float64(l.bytesPerInode)*1.02)
		if need > float64(l.from) {
			size = max(size, min(need, float64(l.to)))
		}
	}
	return tidy(int64(math.Ceil(size)))
}

// SuggestDevice returns a tidy size for a Block claim that holds so many bytes.
func SuggestDevice(length int64) int64 { return tidy(length) }

func roundUp(n, unit int64) int64 { return (min(max(n, 0), vast) + unit - 1) / unit * unit }
