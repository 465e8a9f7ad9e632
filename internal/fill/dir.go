package fill

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/download"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
)

// maxLargeFiles are fetched at a time, each over many connections.
const maxLargeFiles = 8

// fillDir makes one pass over a directory, on from where the last one stopped.
func (w *worker) fillDir(ctx context.Context, cancel context.CancelCauseFunc) (result report.Result, err error) {
	dir, err := target.OpenDir(w.Target, w.warn)
	if err != nil {
		return result, err
	}
	defer func() {
		if failure.IsPermanent(err) || errors.Is(err, target.ErrStale) {
			_ = dir.Discard()
		}
		if closeErr := dir.Close(); err == nil {
			err = closeErr
		}
	}()
	dir.Remember(w.warnings.list)
	w.resuming = dir.Resuming()
	// A note is the hash of the items, and then the result of filling with them.
	spec := w.specHash()
	if note, same := strings.CutPrefix(dir.Finished(), spec); same {
		result = report.ParseResult(note)
		for _, text := range w.warnings.list() {
			result.Warn(text)
		}
		return result, nil
	}

	items, err := w.resolve(ctx, cancel, defaultUnpack(false))
	if err != nil {
		return result, err
	}
	p := &plan{dir: dir}
	for _, it := range items {
		if err := p.add(it); err != nil {
			return result, it.fail(nil, err)
		}
	}
	if err := p.checkClashes(w.warn); err != nil {
		return result, err
	}
	if w.Clear {
		if err := dir.Clear(); err != nil {
			return result, err
		}
	}
	if err := p.prepare(); err != nil {
		return result, err
	}
	return w.metered(items, false, func(result func() report.Result) error {
		if err := w.runJobs(ctx, p.jobs, p.local); err != nil {
			return err
		}
		return dir.Commit(spec + string(result().Encode()))
	})
}

func (w *worker) specHash() string {
	h := sha256.New()
	for i := range w.Spec.Items {
		fmt.Fprintf(h, "%x\n", identify(&w.Spec.Items[i]))
	}
	return fmt.Sprintf("%x ", h.Sum(nil)[:16])
}

// prepare takes over what earlier attempts left, and makes the folders and links.
func (p *plan) prepare() error {
	units := make([]*target.Unit, len(p.jobs))
	for i, j := range p.jobs {
		units[i] = &j.Unit
	}
	if err := p.dir.Prepare(units); err != nil {
		return err
	}
	for _, j := range p.jobs {
		if j.Path != "" {
			if err := j.Stage.Tree().MakeFolderFor(j.Path); err != nil {
				return j.item.fail(nil, err)
			}
		}
	}
	for _, other := range p.others {
		if err := other.stage.Tree().Add(&other.entry, nil); err != nil {
			return other.item.fail(nil, err)
		}
	}
	return nil
}

// runJobs runs four queues side by side. Decoders take the most memory, so only one runs at a time.
func (w *worker) runJobs(ctx context.Context, jobs []*job, local []localFile) error {
	var small, large, decoded []*job
	kept := 0
	for _, j := range jobs {
		switch {
		case j.Done():
			size, _ := knownSize(j.files()...)
			w.Meter.Keep(size)
			j.keepRevision()
		case j.src == nil || j.item.unpack != v1alpha1.UnpackNone:
			decoded = append(decoded, j)
		case j.src.Size > download.ChunkSize:
			large = append(large, j)
		default:
			small = append(small, j)
		}
		if j.Done() || j.Resumed() {
			kept++
		}
	}
	if kept > 0 {
		w.note(fmt.Sprintf("resuming: an earlier attempt stored all or part of %d of the %d files", kept, len(jobs)))
	}
	all, ctx := errgroup.WithContext(ctx)
	start := func(queue []*job, workers int) {
		var next atomic.Int64
		for range min(workers, len(queue)) {
			all.Go(func() error {
				for i := next.Add(1) - 1; i < int64(len(queue)); i = next.Add(1) - 1 {
					if err := w.runLatest(ctx, queue[i]); err != nil {
						return err
					}
				}
				return nil
			})
		}
	}
	all.Go(func() error { return w.writeLocal(ctx, local) })
	start(decoded, 1)
	start(large, maxLargeFiles)
	start(small, download.MaxConnections)
	return all.Wait()
}

func (j *job) files() []*source.File {
	if j.src == nil {
		return j.item.archives
	}
	return []*source.File{j.src}
}

// runJob starts over on a job that was resumed, before it blames the source for a wrong digest.
func (w *worker) runJob(ctx context.Context, j *job) error {
	err := w.write(ctx, j)
	switch {
	case err == nil && j.item.takeRevision():
		j.SetNote(j.item.revision)
	case j.Resumed() && errors.Is(err, download.ErrMismatch):
		return j.item.fail(j.src, fmt.Errorf("%w: the checksum does not match", target.ErrStale))
	case errors.Is(err, download.ErrBookmark):
		return j.item.fail(j.src, target.ErrStale)
	}
	return err
}

func (w *worker) write(ctx context.Context, j *job) error {
	if folder := w.sentAs(j.item, transfer.Folder); folder != nil {
		return j.item.fail(nil, w.writeFolder(ctx, folder, j.Stage.Tree()))
	}
	if j.Path == "" {
		return w.writeArchives(ctx, j.item, j.Stage.Tree())
	}
	var file *target.StagedFile
	size, err := w.writeFile(ctx, j.item, j.src, j.Have(), func(size int64) (_ *target.File, err error) {
		if file, err = j.Create(size); err != nil {
			return nil, err
		}
		return &file.File, nil
	})
	if err == nil {
		w.warnOfDisk(j, file, size)
		j.item.wrote(j.src, size, file.Stored)
		err = file.Finish(size)
	} else if file != nil {
		file.Abandon()
	}
	return j.item.fail(j.src, err)
}
