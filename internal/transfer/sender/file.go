package sender

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/transfer"
)

// stamp is what a write to a file changes. A program can put the time of modification back, but not that of change.
type stamp struct {
	size              int64
	modified, touched transfer.Time
}

func stampOf(info fs.FileInfo) stamp {
	return stamp{info.Size(), transfer.TimeOf(info.ModTime()), systemOf(info).touched}
}

// file is an open file or device.
type file struct {
	*os.File
	name string
	size int64
	// listed is nil if changes cannot be seen, or do not matter.
	listed *stamp
	// sparse says that it may have holes, and inUse that it may shrink.
	sparse, inUse bool
}

func newFile(f *os.File, name string, info fs.FileInfo, inUse bool) *file {
	opened := &file{File: f, name: name, size: info.Size(), sparse: systemOf(info).sparse, inUse: inUse}
	if s := stampOf(info); !inUse && info.Mode().IsRegular() {
		opened.listed = &s
	}
	return opened
}

func openFile(f *os.File, name string, inUse bool) (*Data, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return newFile(f, name, info, inUse).offer(transfer.Offer{
		Kind: transfer.File, Name: []byte(name), Mode: uint32(modeOf(info) & 0o777), ModTime: transfer.TimeOf(info.ModTime()),
	})
}

func (v Volume) openDevice(info fs.FileInfo) (*Data, error) {
	name, length := v.From, v.Length
	if !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeDevice {
		return nil, failure.Permanentf("%s is not a folder, a regular file or a block device", name)
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err == nil && size < length {
		err = failure.Permanentf("the device has %d bytes, but its data has %d", size, length)
	} else if err == nil && size == 0 && !info.Mode().IsRegular() {
		err = failure.Permanentf("the device %s does not tell its size", name)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	device := newFile(f, name, info, v.InUse)
	device.size = cmp.Or(length, size)
	data, err := device.offer(transfer.Offer{Kind: transfer.Device})
	if err == nil && device.listed == nil && !v.Immutable {
		// Nothing would show that it was written to since an earlier sender read it.
		data.Offer.Version = rand.Text()
	}
	return data, err
}

// offer completes o. A sample of the content stands in where times say little, as on a device.
func (f *file) offer(o transfer.Offer) (*Data, error) {
	const samples, sampleSize = 64, 4096
	o.Size = f.size
	sum := sha256.New()
	fmt.Fprintf(sum, "%s %q %d %o %v\n", o.Kind, o.Name, o.Size, o.Mode, o.ModTime)
	last := max(f.size-sampleSize, 0)
	for i := range int64(samples + 1) {
		at := last / samples * i
		if i == samples {
			at = last
		}
		if _, err := io.Copy(sum, io.NewSectionReader(f, at, min(sampleSize, f.size))); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	o.Revision = format(sum)
	if f.listed != nil {
		fmt.Fprintln(sum, *f.listed)
	}
	o.Version = format(sum)
	return &Data{o, f}, nil
}

func (f *file) reply(r transfer.Request, w *transfer.Writer, buffer []byte) error {
	if r.Offset < 0 || r.Length < 0 || r.Offset > f.size-r.Length {
		return fmt.Errorf("the worker asks for %d bytes at %d of %d", r.Length, r.Offset, f.size)
	}
	return f.send(w, buffer, r.Offset, r.Offset+r.Length)
}

// send writes the bytes from at up to end. None leaves before the file is seen to be unchanged since they were read.
func (f *file) send(w *transfer.Writer, buffer []byte, at, end int64) error {
	for dataEnd := at; at < end; {
		hole := int64(0)
		if at >= dataEnd {
			var start int64
			start, dataEnd = f.nextData(at, end)
			hole, at = start-at, start
		}
		// Frames end where the worker's buffers do.
		p := buffer[:min(dataEnd-at, transfer.MaxFrame-at%transfer.MaxFrame)]
		n, err := f.ReadAt(p, at)
		switch {
		case errors.Is(err, io.EOF) && f.inUse:
			clear(p[n:])
		case errors.Is(err, io.EOF):
			return changed(f.name)
		case err != nil:
			return err
		}
		if err := f.unchanged(); err != nil {
			return err
		}
		w.Zeros(hole)
		w.Content(p)
		if err := w.Pulse(); err != nil {
			return err
		}
		at += int64(len(p))
	}
	return nil
}

// nextData returns the first run between at and end that is not a hole. It is empty only at end.
func (f *file) nextData(at, end int64) (from, to int64) {
	if !f.sparse {
		return at, end
	}
	from, to = seekData(f.File, at)
	return min(from, end), min(max(to, min(from, end)+1), end)
}

// stored returns the file's size without its holes.
func (f *file) stored() (n int64) {
	for at := int64(0); at < f.size; {
		from, to := f.nextData(at, f.size)
		n, at = n+to-from, to
	}
	return n
}

func (f *file) unchanged() error {
	if f.listed == nil {
		return nil
	}
	info, err := f.Stat()
	if err == nil && stampOf(info) != *f.listed {
		return changed(f.name)
	}
	return err
}
