//go:build unix

package target

import (
	"fmt"
	"path"
)

// BeginLayer starts a layer of an image: from now on, Hide takes away all that is there now.
func (t *Tree) BeginLayer() {
	t.layer++
	t.fresh = map[uint64]struct{}{}
}

func (t *Tree) markFresh(parent *folder, base string) {
	if t.fresh == nil {
		return
	}
	t.fresh[t.id(parent, base)] = struct{}{}
	for f := parent; f != nil && f.layer != t.layer; f = f.parent {
		f.layer = t.layer
	}
}

// Hide removes what earlier layers put at the entry base of the folder dir, or in all of dir if base is empty. What
// the current layer wrote stays, wherever in the layer its whiteout stands.
func (t *Tree) Hide(dir, base string) error {
	dir, err := CleanName(dir)
	if err != nil {
		return err
	}
	// Any name in the folder finds it.
	f, _, err := t.locate(path.Join(dir, "_"))
	if err != nil {
		return err
	}
	t.markFresh(f, "")
	switch {
	case t.midway && t.archive == 0:
		// Nothing lies under the first layer.
		return nil
	case t.midway:
		// What the layer wrote before the checkpoint cannot be told from what it hides.
		return fmt.Errorf("%w: a layer that was entered in its middle has a whiteout", ErrStale)
	case base == "":
		return t.hideAll(f)
	}
	return t.hide(f, base)
}

func (t *Tree) hide(parent *folder, base string) error {
	if child := parent.children[base]; child != nil && child.layer == t.layer {
		return t.hideAll(child)
	}
	if _, fresh := t.fresh[t.id(parent, base)]; fresh {
		return nil
	}
	return t.remove(parent, base)
}

func (t *Tree) hideAll(f *folder) error {
	names, err := t.names(f)
	if err != nil {
		return err
	}
	for _, base := range names {
		if err := t.hide(f, base); err != nil {
			return err
		}
	}
	return nil
}
