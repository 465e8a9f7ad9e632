// Package measure finds the size of a volume for a file that is to be uploaded, with the worker's own decoders.
package measure

import (
	"context"
	"io"
	"os"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/fill/unpack"
)

// Need is what an upload takes.
type Need struct {
	// Length is that of the one file or disk, and for a tree that of all its files.
	Length int64
	// Usage is what it takes on a file system, a disk at its virtual size.
	Usage capacity.Usage
}

// OfLength returns the need of a file that is written as it is.
func OfLength(name string, length int64) Need {
	need := Need{Length: length}
	need.Usage.AddFile(name, length)
	return need
}

// File reads a file's index or tables, and all of one that has neither. It fails where the worker would refuse those.
// verified says that the file has the digest that its user gave.
func File(ctx context.Context, name string, how v1alpha1.Unpack, member string, verified bool) (Need, error) {
	f, err := os.Open(name)
	if err != nil {
		return Need{}, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return Need{}, err
	}
	// The worker will raise the warnings.
	quiet := func(string) {}
	in, u, length := input{io.NewSectionReader(f, 0, info.Size()), verified}, unpack.Unpacker{Warn: quiet, SizesOnly: true}, info.Size()
	switch how {
	case v1alpha1.UnpackArchive:
		var tree tally.Tree
		err := u.Archive(ctx, in, &tree, nil)
		return Need{tree.Totals().Bytes, tree.Usage}, err
	case v1alpha1.UnpackDecompress:
		length, err = u.Decompress(ctx, in, &tally.File{})
	case v1alpha1.UnpackDiskImage:
		request := unpack.DiskRequest{Name: info.Name(), Member: member, Meant: verified, Warn: quiet}
		var raw bool
		if raw, err = unpack.IsRawDisk(in, request); err == nil && !raw {
			length, err = u.DiskImage(ctx, in, &tally.File{}, request)
		}
	case v1alpha1.UnpackNone:
	}
	return OfLength(info.Name(), length), err
}

// input is a local file as an unpack.Input.
type input struct {
	*io.SectionReader
	verified bool
}

func (in input) Forward() io.ReaderAt { return in }

func (in input) ReadRange(p []byte, offset int64) error {
	_, err := io.ReadFull(io.NewSectionReader(in, offset, int64(len(p))), p)
	return err
}

func (in input) Verified() bool     { return in.verified }
func (input) Resume([]byte) error   { return nil }
func (input) Bookmark(int64) []byte { return nil }
