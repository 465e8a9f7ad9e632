package fill

import (
	"context"
	"io"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/fill/unpack"
)

// measure reads as much of the items as it takes to know their size, and writes nothing. No fill may follow.
func (w *worker) measure(ctx context.Context, items []*item) error {
	w.unpacker = &unpack.Unpacker{Scratch: w.env.Scratch, Warn: w.warn, SizesOnly: true}
	for _, it := range items {
		if err := w.measureItem(ctx, it); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) measureItem(ctx context.Context, it *item) error {
	if it.single {
		return w.measureFile(ctx, it, it.only())
	}
	if err := w.measureArchives(ctx, it); err != nil {
		return err
	}
	for _, f := range it.files {
		if f.Kind != source.Regular {
			continue
		}
		if err := w.measureFile(ctx, it, f); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) measureArchives(ctx context.Context, it *item) error {
	if len(it.archives) == 0 || it.seen.tree != nil {
		return nil
	}
	count, before := &tally.Tree{}, w.Meter.Done()
	for _, src := range it.archives {
		if err := w.extract(ctx, it, src, count, nil); err != nil {
			// ext4 has an inode for each 16 KiB.
			it.sawPart(max(count.Usage.Bytes, count.Usage.Inodes*16<<10), w.Meter.Done()-before)
			return err
		}
	}
	it.seen.tree = count
	return nil
}

func (w *worker) measureFile(ctx context.Context, it *item, src *source.File) (err error) {
	if _, known := it.lengthOf(src); known {
		return nil
	}
	var size int64
	out, before := &tally.File{}, w.Meter.Done()
	switch it.unpack {
	case v1alpha1.UnpackDiskImage:
		size, err = w.convertDisk(ctx, it, src, out)
	case v1alpha1.UnpackNone:
		err = w.read(ctx, it, src, func(in unpack.Input) (err error) {
			size, err = io.Copy(io.Discard, in)
			return err
		})
	default:
		size, err = w.decompress(ctx, it, src, out)
	}
	if err != nil {
		it.sawPart(out.Length(), w.Meter.Done()-before)
		return it.fail(src, err)
	}
	stored := out.Stored
	if out.Length() == 0 {
		// Only a disk's tables were read.
		stored = it.packedSize
	}
	it.wrote(src, size, stored)
	return nil
}

// sawPart notes the room that the fetched part of an item takes.
func (it *item) sawPart(room, fetched int64) {
	// So much may have been fetched ahead of the decoder.
	const ahead = 32 << 20
	if decoded := max(fetched-ahead, fetched/2); decoded > 0 && room > 0 {
		it.seen.growth = max(float64(room)/float64(decoded), 1)
	}
}
