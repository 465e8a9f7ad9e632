package lifecycle

import (
	"slices"

	"github.com/volprime/volprime/internal/drivers"
	"github.com/volprime/volprime/internal/lifecycle/owned"
	"github.com/volprime/volprime/internal/state"
)

// A worker that is disturbed just as it ends leaves a whole upload, and no journal that
// says so. The next upload may be another, and must not be laid over that one.

// clearsUpload reports that the next worker is to remove what an earlier upload may have left.
func (p population) clearsUpload() bool {
	return p.uploads() && p.state.Work.Written && p.holdsOnlyUploads()
}

// holdsOnlyUploads reports a volume on which neither a hook nor another claim can have put anything.
func (p population) holdsOnlyUploads() bool {
	if slices.ContainsFunc(p.state.Work.Hooks, func(hook state.Hook) bool { return hook.Event == state.PrePopulate && hook.Mounts }) {
		return false
	}
	volume := p.own().Volume(p.state.Work.Volume)
	return volume != nil && (IsBlock(p.Claim) ||
		owned.Deletes(volume) && drivers.Judge(p.PrimeClass()).Storage != drivers.Shared && drivers.JudgeVolume(volume).Storage != drivers.Shared)
}
