// Package mounted stands for a claim that is mounted beside the worker, to be measured. A fill never reads a claim
// this way.
package mounted

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/survey"
)

// Claim is a source whose listing has only a device, or only the file that Path names. A folder is surveyed instead.
type Claim struct {
	// Volume is a folder or a device, and Path lies within it.
	Volume, Path string

	// Resolve sets these.
	Device bool
	Folder *survey.Volume
}

// Resolve implements source.Source.
func (c *Claim) Resolve(ctx context.Context) (*source.Listing, error) {
	info, err := c.stat()
	if err != nil {
		return nil, failure.Permanentf("looking at the claim: %w", err)
	}
	name := filepath.Join(c.Volume, c.Path)
	file := source.File{Path: path.Base(c.Path), Size: info.Size(), Ranges: true, Version: "mounted", Open: opener(name)}
	if c.Device || !info.Mode().IsRegular() {
		found, err := survey.Look(ctx, name, 0)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			c.Folder = &found
			return &source.Listing{}, nil
		}
		file.Path, file.Size = "disk.img", found.Size.Disk
	}
	return &source.Listing{Single: true, Files: []source.File{file}}, nil
}

// stat follows no link out of the volume.
func (c *Claim) stat() (fs.FileInfo, error) {
	info, err := os.Stat(c.Volume)
	if c.Device = err == nil && !info.IsDir(); err != nil || path.Clean(c.Path) == "." {
		return info, err
	}
	root, err := os.OpenRoot(c.Volume)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.Stat(c.Path)
}

func opener(name string) source.OpenFunc {
	return func(_ context.Context, r source.Range) (*source.Body, error) {
		f, err := os.Open(name)
		if err != nil {
			return nil, failure.Permanent(err)
		}
		if r.Whole() {
			return &source.Body{ReadCloser: f}, nil
		}
		return &source.Body{ReadCloser: section{io.NewSectionReader(f, r.Offset, r.Length), f}}, nil
	}
}

type section struct {
	io.Reader
	io.Closer
}
