package unpack

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/target"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// Layer applies a layer of an image to the tree. saved is as for Archive.
func (u *Unpacker) Layer(ctx context.Context, in Input, tree Tree, saved []byte) error {
	tree.BeginLayer()
	return u.layer(ctx, in, tree.Add, tree.Hide, &checkpoints{saved: saved, save: tree.Checkpoint})
}

// layer calls hide for a whiteout, with an empty base if it is for the whole folder.
func (u *Unpacker) layer(ctx context.Context, in Input, add visitor, hide func(dir, base string) error, checkpoints *checkpoints) error {
	c, err := open(ctx, in, maxCompressions)
	if err != nil {
		return err
	}
	defer c.close()
	if c.format == formatEmpty {
		return nil
	}
	// Some image builders leave out the end marker.
	c.whole = true
	return u.extract(ctx, c, func(e *target.Entry, content io.Reader) error {
		dir, base := path.Split(path.Clean(e.Name))
		hidden, whiteout := strings.CutPrefix(base, whiteoutPrefix)
		switch {
		case base == opaqueWhiteout:
			return hide(dir, "")
		case strings.Contains("/"+e.Name, "/"+whiteoutPrefix+whiteoutPrefix):
			// AUFS kept its own files under such names.
			return nil
		case !whiteout:
			return add(e, content)
		case hidden == "" || hidden == "." || hidden == "..":
			return failure.Permanentf("unsafe path: the whiteout %.200q names no file", e.Name)
		}
		return hide(dir, hidden)
	}, checkpoints)
}
