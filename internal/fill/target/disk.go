package target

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
