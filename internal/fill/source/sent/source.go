package sent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/transfer"
)

// Source is one item. Whatever needs its sender waits for one, for as long as it takes.
type Source struct {
	listener *Listener
	item     int
	// admitting lets one newcomer at a time challenge the current sender.
	admitting sync.Mutex

	mu      sync.Mutex
	current *session
	// news is closed, and replaced, when current changes.
	news    chan struct{}
	retired bool
	// resolved is what the last Resolve found.
	resolved *transfer.Offer
}

// attend runs a session, unless it refuses it.
func (s *Source) attend(next *session) error {
	next.done = s.listener.Done
	if err := s.admit(next); err != nil {
		next.end()
		return err
	}
	next.run()
	s.replace(next, nil)
	return nil
}

func (s *Source) admit(next *session) error {
	s.admitting.Lock()
	defer s.admitting.Unlock()
	switch current, _ := s.watch(); {
	case current == nil:
	case current.Sender == next.Sender:
		current.end()
	case !s.listener.Upload:
		current.dismiss(transfer.Order{Failure: &transfer.PeerError{Text: "another sender has taken over"}})
	case current.alive():
		return errors.New("another upload to this claim is under way: wait for it to end, or stop it and run this one again")
	}
	s.replace(nil, next)
	return nil
}

// replace makes next the current session, unless only is not nil and is no longer the current one.
func (s *Source) replace(only, next *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if only != nil && only != s.current {
		return
	}
	close(s.news)
	if s.current, s.news = next, make(chan struct{}); !s.retired {
		s.listener.Attended(s.item, next != nil)
	}
}

func (s *Source) watch() (current *session, news <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.news
}

// retire returns the current session, whose end is then no news.
func (s *Source) retire() *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired = true
	return s.current
}

// join gives a connection for requests to the session of its sender, and reports whether that took it.
func (s *Source) join(sender string, c *conn) bool {
	current, _ := s.watch()
	if current == nil || current.Sender != sender {
		return false
	}
	c.heard = current.control.heard
	c.carryReplies()
	c.closeWith(current.ctx)
	return current.keep(c)
}

// await returns a session that has an offer.
func (s *Source) await(ctx context.Context) (*session, error) {
	for {
		current, news := s.watch()
		switch {
		case current == nil:
		case current.Failure != nil:
			return nil, current.Failure.Err()
		case current.ctx.Err() == nil:
			return current, nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Resolve implements source.Source. A folder is listed as one archive, which only Extract can read.
func (s *Source) Resolve(ctx context.Context) (*source.Listing, error) {
	current, err := s.await(ctx)
	if err != nil {
		return nil, err
	}
	offer := current.Offer
	digest, err := source.SHA256(offer.SHA256)
	if err != nil {
		return nil, err
	}
	s.resolved = offer
	file := source.File{Size: offer.Size, Version: offer.Version, Digest: digest, Ranges: true, Queued: true}
	file.Open = func(ctx context.Context, r source.Range) (*source.Body, error) {
		if r.Whole() {
			r.Length = offer.Size
		}
		return &source.Body{ReadCloser: &part{reply: reply{ctx: ctx, source: s, offer: offer}, at: r.Offset, end: r.Offset + r.Length}}, nil
	}
	switch offer.Kind {
	case transfer.File:
		file.Path, file.Mode, file.ModTime = string(offer.Name), fs.FileMode(offer.Mode).Perm(), offer.ModTime.Time()
	case transfer.Device:
		file.Path = "disk.img"
	default:
		file.Path, file.Kind, file.Open = "folder", source.Archive, nil
	}
	return &source.Listing{Revision: offer.Revision, Single: offer.Kind != transfer.Folder, Files: []source.File{file}}, nil
}

// Offer returns what the last Resolve found.
func (s *Source) Offer() *transfer.Offer { return s.resolved }

var errOtherData = fmt.Errorf("%w: its sender now has other data", failure.ErrChanged)
