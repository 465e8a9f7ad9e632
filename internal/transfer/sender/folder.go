package sender

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

// folder is a tree that is walked anew for each reply, so that its listing takes hardly any memory.
type folder struct {
	root *os.Root
	// exact keeps owners and extended attributes. isVolume leaves out lost+found.
	exact, inUse, isVolume bool
	// filter is nil to keep all.
	filter Filter
	// listed has a checksum of each entry as it was offered.
	listed []uint32
}

func (f *folder) Close() error { return f.root.Close() }

func openFolder(ctx context.Context, f *folder) (*Data, error) {
	offer := transfer.Offer{Kind: transfer.Folder}
	revision, version := sha256.New(), sha256.New()
	var line []byte
	err := f.walk(func(e *found) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var public int
		line, public = e.line(line)
		revision.Write(line[:public])
		version.Write(line)
		f.listed = append(f.listed, crc32.ChecksumIEEE(line))
		return count(&offer, e)
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	offer.Revision, offer.Version = format(revision), format(version)
	return &Data{offer, f}, nil
}

// line encodes what tells an entry from another version of it, of which the first public bytes make up the revision. A
// folder's times change with a file that came and went, which is no change of the data.
func (e *found) line(reuse []byte) (line []byte, public int) {
	entry, touched := e.Entry, systemOf(e.info).touched
	if e.Type == transfer.Directory {
		entry.ModTime, touched = transfer.Time{}, transfer.Time{}
	}
	line = entry.Append(reuse[:0])
	return binary.AppendVarint(binary.AppendVarint(line, touched.Seconds), touched.Nanoseconds), len(line)
}

// count adds an entry to the offer. It finds a file that cannot be read before any is sent.
func count(offer *transfer.Offer, e *found) error {
	switch e.Type {
	case transfer.Regular:
	case transfer.Directory:
		offer.Usage.AddFolder(e.base)
		return nil
	case transfer.HardLink:
		offer.Usage.AddName(e.base)
		return nil
	default:
		offer.Usage.AddFile(e.base, 0)
		offer.Usage.AddBeside(int64(len(e.Link)))
		return nil
	}
	stored := e.Size
	if systemOf(e.info).sparse || e.Mode&0o444 != 0o444 {
		opened, err := e.open()
		if err != nil {
			return err
		}
		defer opened.Close()
		stored = newFile(opened, e.Name, e.info, false).stored()
	}
	offer.Size, offer.Files = capacity.Sum(offer.Size, stored), offer.Files+1
	if e.Name == "disk.img" {
		// A VM will fill its holes.
		stored = e.Size
	}
	offer.Usage.AddFile(e.base, stored)
	return nil
}

// walkListed is walk, but fails before the first entry that is not as it was offered.
func (f *folder) walkListed(w *transfer.Writer, visit func(number int64, e *found) error) error {
	var line []byte
	var number int64
	err := f.walk(func(e *found) error {
		if line, _ = e.line(line); !f.inUse && (number == int64(len(f.listed)) || f.listed[number] != crc32.ChecksumIEEE(line)) {
			return fmt.Errorf("the folder %w, at or just before %.300q", ErrChanged, e.Name)
		}
		if err := w.Pulse(); err != nil {
			return err
		}
		number++
		return visit(number-1, e)
	})
	if err == nil && !f.inUse && number != int64(len(f.listed)) {
		return fmt.Errorf("the folder %w: its last files are gone", ErrChanged)
	}
	return err
}

func (f *folder) reply(r transfer.Request, w *transfer.Writer, buffer []byte) error {
	err := f.walkListed(w, func(number int64, e *found) error {
		switch {
		case number < r.Entry:
			return nil
		case number == r.Entry:
			return f.send(e, r.Offset, w, buffer)
		}
		return f.send(e, 0, w, buffer)
	})
	if err != nil || f.inUse {
		return err
	}
	// What was sent first may have changed since.
	return f.walkListed(w, func(int64, *found) error { return nil })
}

// send writes an entry, with its content from an offset on.
func (f *folder) send(e *found, from int64, w *transfer.Writer, buffer []byte) error {
	if from < 0 || from > e.Size {
		return fmt.Errorf("the worker asks for byte %d of %.300q, which has %d", from, e.Name, e.Size)
	}
	content := &file{}
	if e.Type == transfer.Regular || f.exact && e.Type == transfer.Directory {
		opened, err := e.open()
		if err != nil {
			return err
		}
		defer opened.Close()
		content = newFile(opened, e.Name, e.info, f.inUse)
		if err := f.complete(e, content); err != nil {
			return err
		}
	}
	if err := w.Entry(&e.Entry); err != nil {
		return failure.Permanentf("%.300q: %w", e.Name, err)
	}
	return content.send(w, buffer, from, e.Size)
}

// complete adds to an entry what only its open file tells.
func (f *folder) complete(e *found, content *file) (err error) {
	if e.Type == transfer.Regular && f.inUse {
		// Another file may have taken the name, as when a program saves by renaming.
		if e.info, err = content.Stat(); err != nil {
			return e.named(err)
		} else if !e.info.Mode().IsRegular() {
			return fs.ErrNotExist
		}
		e.Size, e.ModTime, content.size = e.info.Size(), transfer.TimeOf(e.info.ModTime()), e.info.Size()
	}
	if e.Type == transfer.Regular {
		e.Stored = content.stored()
	}
	if f.exact {
		if e.Attributes, err = attributesOf(content.File); err != nil {
			return fmt.Errorf("reading the extended attributes of %.300q: %w", e.Name, err)
		}
	}
	return nil
}
