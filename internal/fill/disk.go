package fill

import (
	"context"
	"fmt"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/span"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/fill/unpack"
)

// writeDisk is writeFile for a disk image.
func (w *worker) writeDisk(ctx context.Context, it *item, src *source.File, have span.Set, open opener) (size int64, err error) {
	if src != nil {
		in := w.group.File(src).Open(ctx)
		defer in.Close()
		if raw, err := unpack.IsRawDisk(in, w.diskRequest(it, src)); err != nil {
			return 0, err
		} else if raw {
			return w.copyFile(ctx, it, src, have, open)
		}
	}
	out, err := open(source.UnknownSize)
	if err != nil {
		return 0, err
	}
	out.AllowThin()
	return w.convertDisk(ctx, it, src, out)
}

// diskRequest describes the image src, or a containerDisk if that is nil.
func (w *worker) diskRequest(it *item, src *source.File) unpack.DiskRequest {
	// Layers have digests.
	request := unpack.DiskRequest{Member: it.member, Warn: w.warn, Meant: true}
	if src != nil {
		// A digest that a store offers by itself would match an error message too.
		request.Name, request.Meant = src.Path, src.Digest != nil && !src.Digest.Incidental || w.Spec.Items[it.index].Inline != nil
	}
	return request
}

func (w *worker) convertDisk(ctx context.Context, it *item, src *source.File, out unpack.DiskOutput) (size int64, err error) {
	request := w.diskRequest(it, src)
	if src != nil {
		err = w.read(ctx, it, src, func(in unpack.Input) (err error) {
			size, err = w.unpacker.DiskImage(ctx, in, out, request)
			return err
		})
		return size, err
	}
	disk := unpack.ContainerDisk{Request: request}
	for i, found := len(it.archives)-1, false; i >= 0; i-- {
		err := w.read(ctx, it, it.archives[i], func(in unpack.Input) (err error) {
			size, found, err = disk.Search(ctx, w.unpacker, in, out)
			return err
		})
		if err != nil || found {
			return size, err
		}
	}
	return 0, disk.NotFound()
}

// kubeVirtDisk is the file that KubeVirt boots from a Filesystem claim.
const kubeVirtDisk = "disk.img"

// warnOfDisk tells what will trouble a VM about a file that was just written to a directory.
func (w *worker) warnOfDisk(j *job, file *target.StagedFile, size int64) {
	switch {
	case j.item.unpack == v1alpha1.UnpackDiskImage:
		if room := file.Room(); size > room {
			enough := capacity.Quantity(capacity.Suggest(capacity.Usage{Bytes: capacity.Sum(target.Capacity(w.Target), size-room)}))
			w.warn(fmt.Sprintf("the disk %.100q has a virtual size of %s, and the volume has room for only %s of it: a VM that writes more will stop; enlarge the claim to %s, or make it again with that size",
				j.Path, progress.Size(size), progress.Size(room), &enough))
		}
	case j.item.single && j.Path == kubeVirtDisk:
		head := make([]byte, 1024)
		if _, err := file.ReadAt(head, 0); err == nil && unpack.Packaging(head) != "" {
			w.warn(fmt.Sprintf("%s is %s, and KubeVirt boots only a raw disk; set unpack: DiskImage", kubeVirtDisk, unpack.Packaging(head)))
		}
	}
}
