package unpack

import (
	"bytes"
	"context"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/vmdisk"
)

func (u *Unpacker) diskInArchive(ctx context.Context, c *content, out DiskOutput, r DiskRequest) (int64, error) {
	if c.format == formatTar && c.Size() > 0 {
		if files, err := indexTar(ctx, c.Input, r.choice()); err != nil {
			return 0, err
		} else if files != nil {
			return u.diskInTar(ctx, c.Input, files, out, r)
		}
	}
	s := u.newDiskSearch(out, r)
	visit := func(e *target.Entry, content io.Reader) error { return s.visit(ctx, e, content) }
	passed := &tailKeeper{r: c.Input}
	if c.format == formatTar && c.Size() == 0 {
		c.Input = stream{passed}
	}
	if err := u.quiet().extract(ctx, c, visit, &checkpoints{}); err != nil {
		return 0, err
	}
	if vmdisk.IsFixedVHD(passed.last, passed.n) {
		return 0, failure.Permanentf("the file is a fixed VHD whose disk starts as a tar archive, which shows too late in a stream; serve it uncompressed and with ranges")
	}
	return s.finish()
}

// quiet returns an Unpacker for an archive of which only a disk is wanted, and no metadata.
func (u *Unpacker) quiet() *Unpacker { return &Unpacker{Scratch: u.Scratch, Warn: func(string) {}} }

func (r DiskRequest) choice() choice { return choice{want: r.Member, meant: r.Meant} }

// forMember returns the request for a file of the archive that r is for.
func (r DiskRequest) forMember(m *member) DiskRequest {
	inner := DiskRequest{Name: m.name, Meant: r.Meant, Warn: r.Warn, depth: r.depth + 1}
	if m.name != cleanMember(r.Member) {
		inner.Member = r.Member
	}
	return inner
}

func (m *member) fail(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.200q in the archive: %w", m.name, err)
}

// diskSearch writes the disk of an archive that passes only once. It writes each file that is likelier than all
// before it, over the last, and knows only at the end whether that was right.
type diskSearch struct {
	choice
	unpacker *Unpacker
	out      DiskOutput
	request  DiskRequest
	// expectManifest says that the archive is an OVA, whose manifest may come last.
	expectManifest bool

	// The rest is about the file that was written last. hashes are by algorithm.
	written bool
	size    int64
	err     error
	hashes  map[string]hash.Hash
}

func (u *Unpacker) newDiskSearch(out DiskOutput, r DiskRequest) *diskSearch {
	return &diskSearch{choice: r.choice(), unpacker: u, out: out, request: r}
}

func (s *diskSearch) visit(ctx context.Context, e *target.Entry, content io.Reader) error {
	if e.Type != target.Regular {
		return nil
	}
	s.expectManifest = s.expectManifest || innerEnding(e.Name) == ".ovf"
	start, err := readStart(content, startSize(e.Name, e.Size))
	if err != nil {
		return err
	}
	m, err := s.add(e.Name, e.Size, start)
	if m == nil {
		return err
	}
	if s.written {
		if err := s.out.Clear(); err != nil {
			return err
		}
	}
	content = io.MultiReader(bytes.NewReader(start), content)
	s.written, s.hashes = true, map[string]hash.Hash{}
	for _, algorithm := range s.algorithms(m) {
		s.hashes[algorithm] = manifestHashes[algorithm]()
		content = io.TeeReader(content, s.hashes[algorithm])
	}
	lent := &lentReader{r: content}
	s.size, err = s.unpacker.DiskImage(ctx, stream{lent}, s.out, s.request.forMember(m))
	if lent.takeBack(); err == nil {
		_, err = io.Copy(io.Discard, content)
	}
	// The fault of a file that may be no disk counts only if no likelier one follows.
	if s.err = m.fail(err); m.rank <= maybeDisk && failure.IsPermanent(err) {
		return nil
	}
	return s.err
}

// algorithms returns those in which the manifest states the file's digest, or is likely to if it has not passed yet.
func (s *diskSearch) algorithms(m *member) []string {
	if stated, found := s.manifest.lookUp(m.name); found {
		return []string{stated.algorithm}
	}
	if s.manifest == nil && (s.expectManifest || innerEnding(m.name) == ".vmdk") {
		return []string{"SHA1", "SHA256"}
	}
	return nil
}

// finish returns the disk's size, once the archive has passed.
func (s *diskSearch) finish() (int64, error) {
	m, err := s.decide(s.size)
	switch {
	case err != nil:
		return 0, err
	case s.err != nil:
		return 0, s.err
	}
	stated, found := s.manifest.lookUp(m.name)
	if h := s.hashes[stated.algorithm]; h != nil {
		return s.size, stated.check(m.name, h)
	} else if found {
		s.request.Warn(fmt.Sprintf("the %s of %.200q was not checked, since the archive's manifest comes after it", stated.algorithm, m.name))
	}
	return s.size, nil
}

// lentReader keeps a decoder that is still winding down from reading on in the archive.
type lentReader struct {
	mu sync.Mutex
	r  io.Reader
}

func (l *lentReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.r == nil {
		return 0, io.ErrClosedPipe
	}
	return l.r.Read(p)
}

func (l *lentReader) takeBack() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.r = nil
}
