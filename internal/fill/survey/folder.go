package survey

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/volprime/volprime/internal/capacity"
	"github.com/volprime/volprime/internal/fill/failure"
)

const (
	lostAndFound = "lost+found"
	// diskFile at a volume's root is a VM's disk, whose holes the VM will fill.
	diskFile = "disk.img"
	maxDepth = 2048
	// sampleGrowth spaces the sampled files ever further apart, so a million of them cost about 400 samples.
	sampleGrowth = 32
)

// walk goes through a tree in the order of its names, and follows no link.
type walk struct {
	Volume
	ctx context.Context
	sum *bufio.Writer
	// files counts the names of files with content, and nextSample is the number of the next one to read.
	files, nextSample int64
	// largest is the size of the largest file that was read.
	largest int64
	// linked holds the files with several names that were counted.
	linked map[fileID]bool
}

func lookAtFolder(ctx context.Context, path string, sum io.Writer) (Volume, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return Volume{}, err
	}
	defer root.Close()
	w := &walk{Volume: Volume{Empty: true}, ctx: ctx, sum: bufio.NewWriter(sum), linked: map[fileID]bool{}}
	if err := w.folder(root, 0); err != nil {
		return Volume{}, err
	}
	w.Size.Suggested = capacity.Suggest(w.Usage)
	return w.Volume, w.sum.Flush()
}

// note adds a line to the fingerprint.
func (w *walk) note(format string, args ...any) { _, _ = fmt.Fprintf(w.sum, format+"\n", args...) }

func (w *walk) folder(dir *os.Root, depth int) error {
	if depth > maxDepth {
		return failure.Permanentf("the volume has folders deeper than the limit of %d levels", maxDepth)
	}
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(0)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if w.ctx.Err() != nil {
			return context.Cause(w.ctx)
		}
		if depth == 0 && name == lostAndFound {
			continue
		}
		w.Empty = false
		switch err := w.entry(dir, name, depth); {
		case errors.Is(err, fs.ErrPermission):
			// An image's /etc/shadow is closed even to its owner, and a clone has it all the same.
			w.note("closed %q", name)
		case errors.Is(err, fs.ErrNotExist):
			// A claim that is measured may be in use.
		case err != nil:
			return err
		}
	}
	return nil
}

func (w *walk) entry(dir *os.Root, name string, depth int) error {
	info, err := dir.Lstat(name)
	if err != nil {
		return w.unseen(err)
	}
	w.note("%d %q %s", depth, name, info.Mode().Type())
	switch info.Mode().Type() {
	case 0:
		return w.file(dir, info, depth == 0 && name == diskFile)
	case fs.ModeDir:
		w.Usage.AddFolder(name)
		child, err := dir.OpenRoot(name)
		if err == nil {
			defer child.Close()
			err = w.folder(child, depth+1)
		}
		return w.unseen(err)
	case fs.ModeSymlink:
		target, err := dir.Readlink(name)
		w.note("%q", target)
		w.Usage.AddFile(name, 0)
		w.Usage.AddBeside(int64(len(target)))
		return err
	}
	w.Usage.AddFile(name, 0)
	return nil
}

// unseen notes that the size leaves out what err is about, if that is closed to us.
func (w *walk) unseen(err error) error {
	w.Size.Guessed = w.Size.Guessed || errors.Is(err, fs.ErrPermission)
	return err
}

func (w *walk) file(dir *os.Root, info fs.FileInfo, isDisk bool) error {
	w.note("%d %d", info.Size(), info.ModTime().Unix())
	w.count(dir, info, isDisk)
	if info.Size() == 0 {
		return nil
	}
	// Besides the evenly chosen ones, a file that is much larger than those before it is likely to be the data itself.
	if w.files++; w.files < w.nextSample && info.Size()/2 <= w.largest {
		return nil
	}
	w.nextSample, w.largest = w.files+1+w.files/sampleGrowth, max(w.largest, info.Size())
	f, err := dir.Open(info.Name())
	if err != nil {
		return err
	}
	defer f.Close()
	// A file that was cut short meanwhile just gives another fingerprint.
	if err := fileSampling.copy(w.ctx, w.sum, f, info.Size()); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (w *walk) count(dir *os.Root, info fs.FileInfo, isDisk bool) {
	if id, several := linkedID(info); several && w.linked[id] {
		w.Usage.AddName(info.Name())
		return
	} else if several {
		w.linked[id] = true
	}
	stored := storedBytes(dir, info)
	w.Size.Bytes, w.Size.Files = capacity.Sum(w.Size.Bytes, stored), w.Size.Files+1
	if isDisk {
		w.Size.Disk, stored = info.Size(), info.Size()
	}
	w.Usage.AddFile(info.Name(), stored)
}

// fileID is the same for all names of a file.
type fileID struct{ device, inode uint64 }
