package unpack

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/unpack/sevenzip"
)

func (w walk) sevenZip(ctx context.Context, c *content) error {
	failed := func(err error) error {
		var what sevenzip.UnsupportedError
		if errors.As(err, &what) {
			return failure.Permanentf("the file is %s %s%s", format7z, what, unsupported)
		}
		return decodingError(ctx, format7z, err)
	}
	archive, err := sevenzip.Open(c, c.Size(), MaxWindow)
	if err != nil {
		return failed(err)
	}
	if w.sizesOnly {
		return archive.List(func(f *sevenzip.File) error { return w.visit(sevenZipEntry(f), nil) })
	}
	return archive.Walk(c.Forward(), failed, func(f *sevenzip.File, content io.Reader) error {
		return w.visitWithLink(sevenZipEntry(f), checked{ctx, format7z, &summedReader{r: content, left: f.Size, want: f.Sum.Value, known: f.Sum.Known}})
	})
}

func sevenZipEntry(f *sevenzip.File) *target.Entry {
	const hasUnixMode, unixSymlink, unixType = 0x8000, 0o120000, 0o170000
	e := &target.Entry{Name: f.Name, Size: f.Size, Meta: target.Meta{Mode: 0o644, ModTime: f.ModTime, UID: target.NoOwner, GID: target.NoOwner}}
	unix, mode := f.Attributes&hasUnixMode != 0, f.Attributes>>16
	switch {
	case f.Directory:
		setType(e, fs.ModeDir)
	case unix && mode&unixType == unixSymlink:
		setType(e, fs.ModeSymlink)
	}
	if unix {
		e.Mode = mode & 0o7777
	} else {
		e.Name = trimDrive(strings.ReplaceAll(e.Name, `\`, "/"))
	}
	return e
}
