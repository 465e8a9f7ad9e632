package fill

import (
	"context"
	"errors"
	"fmt"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/span"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/unpack"
)

// opener gives the file to write to. size is the source's if that is copied as it is, and otherwise unknown.
type opener func(size int64) (*target.File, error)

// writeFile writes an item's one file, or a file of its tree, and returns the size that it got. have is what is there
// already of a file that is copied as it is.
func (w *worker) writeFile(ctx context.Context, it *item, src *source.File, have span.Set, open opener) (size int64, err error) {
	switch it.unpack {
	case v1alpha1.UnpackDiskImage:
		return w.writeDisk(ctx, it, src, have, open)
	case v1alpha1.UnpackNone:
		return w.copyFile(ctx, it, src, have, open)
	}
	out, err := open(source.UnknownSize)
	if err != nil {
		return 0, err
	}
	return w.decompress(ctx, it, src, out)
}

func (w *worker) decompress(ctx context.Context, it *item, src *source.File, out unpack.Disk) (size int64, err error) {
	err = w.read(ctx, it, src, func(in unpack.Input) (err error) {
		size, err = w.unpacker.Decompress(ctx, in, out)
		return err
	})
	return size, err
}

// copyFile writes a file as it is.
func (w *worker) copyFile(ctx context.Context, it *item, src *source.File, have span.Set, open opener) (int64, error) {
	out, err := open(src.Size)
	if err != nil {
		return 0, err
	}
	file := w.download(it, src)
	if file.Screen = w.screen(it, src); file.Seekable() {
		w.Meter.Keep(have.Bytes())
	}
	size, err := file.CopyTo(ctx, out, have)
	if err == nil {
		err = file.Confirm(ctx)
	}
	if err == nil && src.Size < 0 && src.Digest == nil && !src.Trailer {
		w.warn(fmt.Sprintf("items[%d] came with no length and no digest, so it may be cut short: give its sha256", it.index))
	}
	return size, err
}

// writeArchives unpacks an item's archives and layers into a tree.
func (w *worker) writeArchives(ctx context.Context, it *item, tree *target.Tree) error {
	defer tree.Close()
	first, saved, err := tree.Resume()
	if err != nil {
		return it.fail(nil, err)
	}
	counted, resumed := countedTree{tree, &tally.Tree{}}, first > 0 || len(saved) > 0
	for i, src := range it.archives {
		if i < first {
			w.Meter.Keep(max(src.Size, 0))
			continue
		}
		if i > first {
			tree.NextArchive()
			saved = nil
		}
		if err := w.extract(ctx, it, src, counted, saved); err != nil {
			return err
		}
	}
	if !resumed {
		it.seen.tree = counted.count
	}
	return it.fail(nil, tree.Finish())
}

// extract applies one archive or layer.
func (w *worker) extract(ctx context.Context, it *item, src *source.File, tree unpack.Tree, saved []byte) error {
	extract := w.unpacker.Archive
	if src.Kind == source.Layer {
		extract = w.unpacker.Layer
	}
	return it.fail(src, w.read(ctx, it, src, func(in unpack.Input) error { return extract(ctx, in, tree, saved) }))
}

// input is a download for a decoder.
type input struct {
	*download.Reader
	src *source.File
}

// Verified does not count a digest that a store offers by itself, which fits a file that was uploaded in part too.
func (in input) Verified() bool { return in.Reader.Verified() && !in.src.Digest.Incidental }

// read gives a file to a decoder, and verifies it.
func (w *worker) read(ctx context.Context, it *item, src *source.File, decode func(unpack.Input) error) error {
	file := w.download(it, src)
	in := file.Open(ctx)
	defer in.Close()
	in.Kept = w.Meter.Keep
	err := decode(input{in, src})
	// A download that failed looks like a corrupt file to the decoder.
	if failed := in.Err(); failed != nil {
		return failed
	}
	if w.unpacker.SizesOnly {
		return err
	}
	if err == nil {
		err = in.Finish()
	}
	in.Close()
	// So does one of a file that was overwritten meanwhile.
	if unsure := file.Confirm(ctx); err == nil || errors.Is(unsure, failure.ErrChanged) {
		return unsure
	}
	return err
}
