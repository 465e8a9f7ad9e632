package fill

import (
	"fmt"
	"path"

	"github.com/volprime/volprime/internal/fill/failure"
)

// checkClashes looks for files that a later item would replace only because their source gave both the same name. Where
// one of the two is a tree or has a path that names the file, the replacement may be meant, and gets a warning.
func (p *plan) checkClashes(warn func(string)) error {
	singles := map[string]*item{}
	for _, j := range p.jobs {
		if !j.item.single {
			continue
		}
		earlier := singles[j.place()]
		singles[j.place()] = j.item
		switch {
		case earlier == nil, earlier.identity == j.item.identity, j.item.namesFile():
		case earlier.namesFile():
			warn(replaced(j.item, earlier, j.place()))
		default:
			return j.item.fail(nil, failure.Permanentf("it would replace the file %.200q of items[%d], since both sources give that name: end each item's path with a file name",
				j.place(), earlier.index))
		}
	}
	if len(singles) == 0 {
		return nil
	}
	checkTree := func(tree *item, place string) {
		if single := singles[place]; single != nil && single.index < tree.index {
			warn(replaced(tree, single, place))
		} else if single != nil && !single.namesFile() {
			warn(replaced(single, tree, place))
		}
	}
	for _, j := range p.jobs {
		if !j.item.single && j.src != nil {
			checkTree(j.item, j.place())
		}
	}
	for _, f := range p.local {
		checkTree(f.item, f.place())
	}
	return nil
}

func replaced(later, earlier *item, place string) string {
	return fmt.Sprintf("items[%d] replaces the file %.200q of items[%d]", later.index, place, earlier.index)
}

// place is where the job's file lands on the volume.
func (j *job) place() string {
	if j.item.single && j.item.namesFile() {
		return path.Clean(j.item.path)
	}
	return path.Join(j.item.path, j.Path)
}

// namesFile reports whether the path of an item that is a single file gives that file's name.
func (it *item) namesFile() bool {
	_, base := path.Split(it.path)
	return base != "" && base != "."
}
