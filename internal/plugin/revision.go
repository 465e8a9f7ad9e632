package plugin

import (
	"fmt"
	"strings"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/state"
)

// shortRevision is the same for revisions whose items are, and "" where the origin gave nothing to go by.
func shortRevision(revision string) string {
	items := strings.Join(state.ItemsOfRevision(revision), ",")
	if strings.Trim(items, ",") == "" {
		return ""
	}
	return state.Hash(items)[:shortRevisionLength]
}

const shortRevisionLength = 7

// revisionText gives a revision as list shows it, and as a claim can ask for it.
func revisionText(revision string) string {
	if short := shortRevision(revision); short != "" {
		return short + " (" + plain(revision) + ")"
	}
	return ""
}

// sizeText says what is known of a revision's size.
func sizeText(size v1alpha1.Size) string {
	var data, files, disk string
	if size.Bytes != nil {
		data = state.Size(*size.Bytes)
	}
	if size.Files != nil {
		files = count(*size.Files, "file")
	}
	if size.DiskBytes != nil && *size.DiskBytes > 0 {
		disk = "a disk of " + state.Size(*size.DiskBytes)
	}
	return join(", ", join(" in ", data, files), disk)
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
