package target

import "math"

// maxThinStream ends a stream of nothing but zeros, which would never fill the volume.
const maxThinStream = 1 << 40

// AllowThin lets a file grow past the volume's size through its holes, as Blank does for a disk whose size is known.
func (f *File) AllowThin() {
	if !f.fixed {
		f.limit = max(f.limit, maxThinStream)
	}
}

// Clear gives up what was written, so that other data can take its place. No write may be under way.
func (f *File) Clear() error {
	f.used, f.saved = f.fixed, nil
	return f.setSize(0)
}

// Cut ends the file at size. A device keeps its own.
func (f *File) Cut(size int64) error { return f.setSize(size) }

// Stored returns the room that the file takes. It is vast if the filesystem does not tell.
func (f *StagedFile) Stored() int64 {
	info, err := f.f.Stat()
	if err != nil {
		return math.MaxInt64
	}
	return allocated(info)
}

// Room returns the size to which the file could grow with no holes in it. It is vast if the filesystem does not tell.
func (f *StagedFile) Room() int64 {
	_, free := f.unit.Stage.dir.space()
	return sum(free, f.Stored())
}
