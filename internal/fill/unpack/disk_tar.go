package unpack

import (
	"archive/tar"
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"sync"

	"github.com/volprime/volprime/internal/fill/target"
)

// A plain tar archive, as an OVA is, can be listed by range. Its disk is then chosen before any is fetched, and is read
// and resumed like a file of its own.

const (
	// maxIndexed entries are worth a request each.
	maxIndexed = 64
	// maxTarPadding may follow the end marker. More may be another archive.
	maxTarPadding = 64 << 10
)

// indexTar lists an archive. It returns nil for one that is better read in order, or has to be.
func indexTar(ctx context.Context, in Input, files choice) (*choice, error) {
	whole := io.NewSectionReader(in, 0, in.Size())
	archive := tar.NewReader(whole)
	var end int64
	for range maxIndexed {
		header, err := archive.Next()
		at, _ := whole.Seek(0, io.SeekCurrent)
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF) && end > in.Size():
			return nil, corrupt(ctx, formatTar, err)
		case errors.Is(err, io.EOF) && at-end >= sectorSize && in.Size()-at <= maxTarPadding:
			rest, err := io.ReadAll(whole)
			if err != nil || !allZeros(rest) {
				return nil, err
			}
			return &files, nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return nil, context.Cause(ctx)
		}
		e, err := tarEntry(header, func(string) {})
		if end = at; err != nil || header.Typeflag == typeSolarisPAX || e != nil && e.Sparse {
			return nil, err
		}
		if e == nil || e.Type != target.Regular {
			continue
		}
		end += e.Size
		start, err := readStart(checked{ctx, formatTar, archive}, startSize(e.Name, e.Size))
		if err != nil {
			return nil, err
		}
		m, err := files.add(e.Name, e.Size, start)
		if err != nil {
			return nil, err
		} else if m != nil {
			m.offset = at
		}
	}
	return nil, nil
}

func (u *Unpacker) diskInTar(ctx context.Context, in Input, files *choice, out DiskOutput, r DiskRequest) (int64, error) {
	// Whether another file is small beside a disk image shows only with the size of its disk.
	m, err := files.decide(vastDisk)
	if err != nil {
		return 0, err
	}
	s := &section{in: in, start: m.offset, size: m.size}
	stated, found := files.manifest.lookUp(m.name)
	if found {
		s.hash = manifestHashes[stated.algorithm]()
	}
	size, err := u.DiskImage(ctx, s, out, r.forMember(m))
	if err != nil {
		return 0, m.fail(err)
	}
	if _, err := files.decide(size); err != nil || !found || u.SizesOnly {
		return size, err
	}
	if err := s.hashUpTo(s.size); err != nil {
		return 0, err
	}
	return size, stated.check(m.name, s.hash)
}

// vastDisk is the size of a disk beside which every file is small.
const vastDisk = (1<<63 - 1) &^ (sectorSize - 1)

// section is a file within a plain tar archive.
type section struct {
	in          Input
	start, size int64
	// read is where Read goes on.
	read int64

	mu sync.Mutex
	// hash, unless nil, has taken the file's first hashed bytes.
	hash   hash.Hash
	hashed int64
}

func (s *section) Size() int64          { return s.size }
func (s *section) Verified() bool       { return s.in.Verified() }
func (s *section) Forward() io.ReaderAt { return forwardSection{s} }

func (s *section) ReadAt(p []byte, offset int64) (int, error) {
	return io.NewSectionReader(s.in, s.start, s.size).ReadAt(p, offset)
}

func (s *section) ReadRange(p []byte, offset int64) error {
	if offset < 0 || offset > s.size-int64(len(p)) {
		return io.ErrUnexpectedEOF
	}
	return s.in.ReadRange(p, s.start+offset)
}

func (s *section) Read(p []byte) (int, error) {
	n, err := s.Forward().ReadAt(p, s.read)
	s.read += int64(n)
	return n, err
}

type forwardSection struct{ *section }

func (f forwardSection) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.hashUpTo(min(offset, f.size)); err != nil {
		return 0, err
	}
	return f.pass(p, offset)
}

// pass reads from the archive's stream, at or before where the hash stands.
func (s *section) pass(p []byte, offset int64) (int, error) {
	n, err := io.NewSectionReader(s.in.Forward(), s.start, s.size).ReadAt(p, offset)
	s.mu.Lock()
	defer s.mu.Unlock()
	if end := offset + int64(n); s.hash != nil && n > 0 && end > s.hashed {
		s.hash.Write(p[s.hashed-offset : n])
		s.hashed = end
	}
	return n, err
}

// hashUpTo gives the hash what the decoder skips.
func (s *section) hashUpTo(offset int64) error {
	if s.hash == nil || s.hashed >= offset {
		return nil
	}
	buffer := make([]byte, min(offset-s.hashed, 256<<10))
	for s.hashed < offset {
		if _, err := s.pass(buffer[:min(int64(len(buffer)), offset-s.hashed)], s.hashed); err != nil {
			return err
		}
	}
	return nil
}

// sectionBookmark is the archive's bookmark with the state of the section.
type sectionBookmark struct {
	Archive []byte `json:"archive"`
	Start   int64  `json:"start"`
	Offset  int64  `json:"offset"`
	Hashed  int64  `json:"hashed,omitempty"`
	Hash    []byte `json:"hash,omitempty"`
}

func (s *section) Bookmark(offset int64) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	mark := sectionBookmark{Start: s.start, Offset: offset, Hashed: s.hashed}
	if s.hash != nil {
		// The SHA hashes always have a state to give.
		mark.Hash, _ = s.hash.(encoding.BinaryMarshaler).MarshalBinary()
		offset = min(offset, s.hashed)
	}
	if mark.Archive = s.in.Bookmark(s.start + offset); mark.Archive == nil {
		return nil
	}
	text, _ := json.Marshal(mark)
	return text
}

func (s *section) Resume(saved []byte) error {
	var mark sectionBookmark
	if saved == nil {
		return s.in.Resume(nil)
	}
	if json.Unmarshal(saved, &mark) != nil || mark.Start != s.start || mark.Archive == nil ||
		s.hash != nil && s.hash.(encoding.BinaryUnmarshaler).UnmarshalBinary(mark.Hash) != nil {
		return target.ErrStale
	}
	s.read, s.hashed = mark.Offset, mark.Hashed
	return s.in.Resume(mark.Archive)
}
