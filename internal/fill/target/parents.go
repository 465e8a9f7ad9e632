//go:build unix

package target

import (
	"os"
	"sync"
)

// maxIdleParents is how many folders of a stage may stay open with no file being written in them.
const maxIdleParents = 16

// parents keeps the folders of a stage's files open. Opening one for each small file would cost a fifth of writing it.
type parents struct {
	mu   sync.Mutex
	open map[string]*parent
	idle int
}

// parent is an open folder, shared by the files that are written in it.
type parent struct {
	*os.File
	fd, users int
}

// openParent returns a folder of the stage, which the caller gives back with closeParent.
func (s *Stage) openParent(name string) (*parent, error) {
	p := &s.parents
	p.mu.Lock()
	defer p.mu.Unlock()
	folder := p.open[name]
	if folder == nil {
		p.closeIdle(maxIdleParents)
		file, err := openFolder(s.root, s.top, name)
		if err != nil {
			return nil, err
		}
		if p.open == nil {
			p.open = map[string]*parent{}
		}
		folder = &parent{File: file, fd: int(file.Fd())}
		p.open[name] = folder
	} else if folder.users == 0 {
		p.idle--
	}
	folder.users++
	return folder, nil
}

func (s *Stage) closeParent(folder *parent) {
	s.parents.mu.Lock()
	defer s.parents.mu.Unlock()
	if folder.users--; folder.users == 0 {
		s.parents.idle++
	}
}

// closeIdle closes the folders that are not in use, if there are at least so many.
func (p *parents) closeIdle(least int) {
	if p.idle < least {
		return
	}
	for name, folder := range p.open {
		if folder.users == 0 {
			_ = folder.Close()
			delete(p.open, name)
		}
	}
	p.idle = 0
}
