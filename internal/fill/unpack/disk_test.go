package unpack

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/volprime/volprime/internal/fill/failure"
)

// memoryDisk is a DiskOutput of at most memoryLimit bytes.
type memoryDisk struct {
	mu   sync.Mutex
	data []byte
}

func (d *memoryDisk) WriteAt(p []byte, offset int64) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.Cut(max(offset+int64(len(p)), int64(len(d.data)))); err != nil {
		return 0, err
	}
	return copy(d.data[offset:], p), nil
}

func (d *memoryDisk) Cut(size int64) error {
	if size > memoryLimit {
		return errFull
	}
	d.data = append(d.data, make([]byte, max(size-int64(len(d.data)), 0))...)[:size]
	return nil
}

func (d *memoryDisk) FillFrom(r io.Reader, offset int64, _ func(int64)) (int64, error) {
	n, err := io.Copy(io.NewOffsetWriter(d, offset), r)
	return offset + n, err
}

func (d *memoryDisk) Blank(_ context.Context, size int64) error { return d.Cut(size) }
func (d *memoryDisk) Clear() error                              { return d.Cut(0) }
func (*memoryDisk) Checkpoint([]byte)                           {}
func (*memoryDisk) Saved() []byte                               { return nil }

// FuzzDiskInArchive holds the two ways to read a tar archive, by range and in order, to the same disk.
func FuzzDiskInArchive(f *testing.F) {
	disk := bytes.Repeat([]byte{0, 1}, sectorSize)
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range [][2]string{
		{"vm.mf", fmt.Sprintf("SHA1(vm-flat.vmdk)= %x\n", sha1.Sum(disk))},
		{"vm.vmdk", "# Disk DescriptorFile\nparentCID=ffffffff\nRW 2 VMFS \"vm-flat.vmdk\"\n"},
		{"vm-flat.vmdk", string(disk)},
	} {
		must(f, w.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}))
		_, err := io.WriteString(w, file[1])
		must(f, err)
	}
	must(f, w.Close())
	withMutants(f, archive.Bytes())
	u := &Unpacker{Scratch: f.TempDir()}
	f.Fuzz(func(t *testing.T, data []byte) {
		var disks [2]memoryDisk
		var errs [2]error
		for i, in := range []Input{inMemory(data), stream{bytes.NewReader(data)}} {
			size, err := u.DiskImage(t.Context(), in, &disks[i], DiskRequest{Warn: func(string) {}})
			if errs[i] = err; err != nil && !failure.IsPermanent(err) || err == nil && size != int64(len(disks[i].data)) {
				t.Errorf("got %d bytes of %d, and %v", len(disks[i].data), size, err)
			}
		}
		err := errors.Join(errs[:]...)
		if err == nil && !bytes.Equal(disks[0].data, disks[1].data) {
			t.Error("the two ways gave different disks")
		}
		if bytes.Equal(data, archive.Bytes()) && (err != nil || !bytes.Equal(disks[0].data, disk)) {
			t.Errorf("the whole archive gave another disk, and %v", err)
		}
	})
}
