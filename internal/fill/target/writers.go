//go:build unix

package target

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// smallFile is the size up to which an archive's file is left to the writers.
	smallFile  = 256 << 10
	batchBytes = 1 << 20
	batchFiles = 128
	numWriters = 4
	// maxQueued bounds the memory for the names that may still be on their way.
	maxQueued = 1 << 16
)

type smallEntry struct {
	folder *folder
	base   string
	meta   Meta
	data   []byte
}

// batch is a run of files that follow each other in an archive. They mostly share a folder, so two writers seldom wait
// for the same one.
type batch struct {
	files []smallEntry
	arena []byte
	// number counts the batches that were sent before this one.
	number int
}

// writers create an archive's small files, for which the kernel takes longer than the decoder, in four calls each.
type writers struct {
	stage *Stage
	// filling is the batch that add works on.
	filling *batch
	full    chan *batch
	free    chan *batch
	busy    sync.WaitGroup
	// queued holds the ids of the files that were added since the last drain.
	queued  map[uint64]struct{}
	failed  atomic.Pointer[error]
	started bool

	mu sync.Mutex
	// sent counts batches. unwritten holds the numbers of those that are on their way, in order.
	sent      int
	unwritten []int
	waiting   []waiter
}

// waiter is a function to call when so many batches are written.
type waiter struct {
	batches int
	call    func()
}

func newWriters(stage *Stage) *writers { return &writers{stage: stage, queued: map[uint64]struct{}{}} }

func (w *writers) start() {
	const batches = 2 * numWriters
	w.started, w.full, w.free = true, make(chan *batch, batches), make(chan *batch, batches)
	for range batches {
		w.free <- &batch{arena: make([]byte, 0, batchBytes)}
	}
	for range numWriters {
		go w.work(w.full, w.free)
	}
}

func (w *writers) err() error {
	if err := w.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// add reads a file's content and queues it.
func (w *writers) add(id uint64, e smallEntry, size int64, content io.Reader) error {
	if err := w.await(id); err != nil {
		return err
	}
	if !w.started {
		w.start()
	}
	if b := w.filling; b != nil && (len(b.files) == batchFiles || int(size) >= cap(b.arena)-len(b.arena)) {
		w.send()
	}
	if w.filling == nil {
		w.filling = <-w.free
	}
	b := w.filling
	// Asking for one byte more reaches the content's end, where a zip file checks its sum.
	room := b.arena[len(b.arena) : len(b.arena)+int(size)+1]
	n, err := readAll(content, room)
	if err != nil {
		return err
	}
	e.data, b.arena = room[:n], b.arena[:len(b.arena)+n]
	b.files = append(b.files, e)
	w.queued[id] = struct{}{}
	return nil
}

func (w *writers) send() {
	if w.filling != nil {
		w.mu.Lock()
		w.filling.number, w.unwritten = w.sent, append(w.unwritten, w.sent)
		w.sent++
		w.mu.Unlock()
		w.busy.Add(1)
		w.full <- w.filling
		w.filling = nil
	}
}

// after has call called once all files that were added so far are written, and never if one fails. It does not wait.
func (w *writers) after(call func()) {
	w.send()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = append(w.waiting, waiter{w.sent, call})
	w.wake()
}

func (w *writers) written(b *batch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unwritten = slices.DeleteFunc(w.unwritten, func(number int) bool { return number == b.number })
	w.wake()
}

func (w *writers) wake() {
	for len(w.waiting) > 0 && w.err() == nil && (len(w.unwritten) == 0 || w.unwritten[0] >= w.waiting[0].batches) {
		w.waiting[0].call()
		w.waiting = w.waiting[1:]
	}
}

// await returns once the file with this id is not on its way.
func (w *writers) await(id uint64) error {
	if _, queued := w.queued[id]; queued || len(w.queued) >= maxQueued {
		return w.drain()
	}
	return w.err()
}

func (w *writers) drain() error {
	w.send()
	w.busy.Wait()
	if len(w.queued) > 0 {
		w.queued = map[uint64]struct{}{}
	}
	return w.err()
}

func (w *writers) close() error {
	err := w.drain()
	if w.started {
		close(w.full)
		w.started, w.free = false, nil
	}
	return err
}

func (w *writers) work(full <-chan *batch, free chan<- *batch) {
	for b := range full {
		if w.err() == nil {
			if err := w.writeBatch(b); err != nil {
				w.failed.CompareAndSwap(nil, &err)
			}
		}
		w.written(b)
		b.files, b.arena = b.files[:0], b.arena[:0]
		free <- b
		w.busy.Done()
	}
}

func (w *writers) writeBatch(b *batch) error {
	h := handle{stage: w.stage}
	defer h.close()
	for i := range b.files {
		e := &b.files[i]
		if err := w.write(&h, e); err != nil {
			return pathError("writing", e.folder.path(e.base), err)
		}
	}
	w.stage.dir.record(nil)
	return w.stage.dir.flusher.wrote(int64(len(b.arena) + len(b.files)*pageSize))
}

func (w *writers) write(h *handle, e *smallEntry) error {
	dir, err := h.open(e.folder)
	if err != nil {
		return err
	}
	fd, err := createAnew(dir, e.base, e.meta.Mode)
	if err != nil {
		return err
	}
	for rest := e.data; len(rest) > 0 && err == nil; {
		err = ignoringEINTR(func() error {
			n, err := unix.Write(fd, rest)
			rest = rest[max(n, 0):]
			return err
		})
	}
	if err := errors.Join(err, unix.Close(fd)); err != nil {
		return err
	}
	return w.stage.dir.setMeta(dir, e.base, e.meta, e.meta.Mode&0o777)
}
