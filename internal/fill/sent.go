package fill

import (
	"context"
	"errors"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/sent"
	"github.com/volprime/volprime/internal/fill/tally"
	"github.com/volprime/volprime/internal/fill/target"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
)

// isSent reports an item whose data a sender brings.
func isSent(item *v1alpha1.Item) bool { return item.PersistentVolumeClaim != nil || item.Upload != nil }

// sentSource returns the source of such an item. The first one starts to listen for all.
func (w *worker) sentSource(index int) (_ source.Source, err error) {
	if w.senders == nil {
		opts := sent.Options{Address: w.Listen, Key: w.CopyKey, Upload: w.Spec.Uploads(), Done: w.Meter.Done, Attended: w.attended, Note: w.note}
		for i := range w.Spec.Items {
			if isSent(&w.Spec.Items[i]) {
				opts.Items = append(opts.Items, i)
			}
		}
		if w.senders, err = sent.Listen(opts); err != nil {
			return nil, err
		}
	}
	return w.senders.Source(index), nil
}

func (w *worker) attended(index int, present bool) {
	switch {
	case present:
		w.Meter.Resume()
	case w.Spec.Uploads():
		w.Meter.Pause(report.WaitingLine)
	default:
		w.note((&itemError{index, "", errors.New("waiting for its sender")}).Error())
	}
}

// dismissSenders tells them how the fill ended, unless another worker may need them.
func (w *worker) dismissSenders(err error, theirFault bool) {
	switch {
	case w.senders == nil:
	case err == nil:
		w.senders.Close(&transfer.Order{Complete: true})
	case failure.IsPermanent(err), theirFault:
		w.senders.Close(&transfer.Order{Failure: transfer.FailureOf(err)})
	default:
		w.senders.Close(nil)
	}
}

// sentAs returns the item's source if that is a sender with data of this kind, and otherwise nil.
func (w *worker) sentAs(it *item, kind transfer.Kind) *sent.Source {
	if s, ok := w.sources[it.index].(*sent.Source); ok && s.Offer().Kind == kind {
		return s
	}
	return nil
}

// keepAsSent has a device or a folder written as it is.
func (w *worker) keepAsSent(it *item) error {
	if folder := w.sentAs(it, transfer.Folder); folder != nil {
		if how := w.Spec.Items[it.index].Unpack; how != "" && how != v1alpha1.UnpackNone {
			return failure.Permanentf("unpack: %s takes a single file, but the source is a folder", how)
		}
		offer := folder.Offer()
		it.unpack, it.seen.tree = v1alpha1.UnpackNone, &tally.Tree{}
		it.seen.tree.AddCounted(tally.Totals{Bytes: offer.Size, Files: offer.Files}, offer.Usage)
	} else if w.sentAs(it, transfer.Device) != nil {
		it.unpack = v1alpha1.UnpackNone
	}
	return nil
}

func (w *worker) writeFolder(ctx context.Context, folder *sent.Source, tree *target.Tree) error {
	defer tree.Close()
	if err := folder.Extract(ctx, tree, w.Meter); err != nil {
		return err
	}
	return tree.Finish()
}
