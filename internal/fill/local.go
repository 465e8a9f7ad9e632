package fill

import (
	"bytes"
	"context"
	"path"

	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/target"
)

// maxLocalFile is the size up to which a file that needs no download is cheaper to write again than to remember.
const maxLocalFile = 256 << 10

// localFile is such a file. It is written as an archive's entry is, at a third of the cost of a job.
type localFile struct {
	item  *item
	stage *target.Stage
	name  string
	src   *source.File
}

// place is where the file lands on the volume.
func (f localFile) place() string { return path.Join(f.item.path, f.name) }

func (w *worker) writeLocal(ctx context.Context, files []localFile) error {
	var content bytes.Buffer
	for _, f := range files {
		content.Reset()
		err := w.group.File(f.src).ReadLocal(ctx, &content)
		if err == nil {
			err = f.stage.Tree().Add(&target.Entry{Name: f.name, Size: f.src.Size, Meta: meta(f.src)}, &content)
		}
		if err != nil {
			return f.item.fail(f.src, err)
		}
	}
	return nil
}
