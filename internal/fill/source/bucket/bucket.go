// Package bucket turns an object or a prefix of any object store into a listing. The s3, gcs and azureblob packages
// supply the stores.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/glob"
)

// Store is one bucket. A reply of 404 to any call is an error from NotFound.
type Store interface {
	// Stat describes one object.
	Stat(ctx context.Context, key string) (Object, error)
	// List returns one page of the objects whose keys start with prefix, and the token of the next page, if any.
	List(ctx context.Context, prefix, token string) (objects []Object, next string, err error)
	// Open reads the given version of an object, and no other. Without a Version, it reads the latest.
	Open(ctx context.Context, object Object, r source.Range) (*source.Body, error)
}

// Digester is a Store that leaves digests out of its listings. It sends them with a whole object, or when asked.
type Digester interface {
	Digest(ctx context.Context, object Object) (*source.Digest, error)
}

// Object is what a store says about a key.
type Object struct {
	Key string
	// Size is source.UnknownSize for an object that is decoded while it is read, and so has no ranges.
	Size    int64
	Version string
	ModTime time.Time
	Digest  *source.Digest
	// Folder says that the store itself calls this a folder.
	Folder bool
	// Gzipped is the store's note to itself that the object has that Content-Encoding.
	Gzipped bool
}

type notFoundError struct{ error }

func (e notFoundError) Unwrap() error { return e.error }

// NotFound marks err if it describes a reply of 404.
func NotFound(resp *http.Response, err error) error {
	if resp.StatusCode == http.StatusNotFound {
		return notFoundError{err}
	}
	return err
}

func isNotFound(err error) bool { return errors.As(err, new(notFoundError)) }

// Hint is the remedy for a store's refusal of access. credentials says whose were sent, and is empty for none.
func Hint(credentials string) string {
	if credentials == "" {
		return "no credentials were sent: give the item a secretRef, or spec.pod a serviceAccountName that has a cloud identity"
	}
	return "check " + credentials + ", and its right to list and read"
}

// Options is an item that names a bucket.
type Options struct {
	// URL names the item in messages.
	URL string
	// Key is a prefix if it is empty or ends in "/".
	Key            string
	SHA256, SHA512 string
	Filter         v1alpha1.Filter
	// Connect is called by each Resolve, with a context that lives as long as the fill.
	Connect func(context.Context) (Store, error)
}

type bucketSource struct {
	Options
	env    *source.Env
	digest *source.Digest
	filter *glob.Filter
}

// New returns the source for an object or a prefix.
func New(env *source.Env, opts Options) (source.Source, error) {
	digest, err := source.Digests(opts.SHA256, opts.SHA512)
	if err != nil {
		return nil, err
	}
	filter, err := glob.New(opts.Filter)
	if err != nil {
		return nil, err
	}
	return &bucketSource{Options: opts, env: env, digest: digest, filter: filter}, nil
}

func (s *bucketSource) Resolve(ctx context.Context) (*source.Listing, error) {
	store, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if s.Key == "" || strings.HasSuffix(s.Key, "/") {
		return s.prefix(ctx, store)
	}
	return s.object(ctx, store)
}

func (s *bucketSource) object(ctx context.Context, store Store) (*source.Listing, error) {
	var object Object
	err := s.env.Retry(ctx, func() (err error) {
		object, err = store.Stat(ctx, s.Key)
		return err
	})
	// An empty object may be a folder's marker. The right to list may be missing, and then the first answer stands.
	if isNotFound(err) || err == nil && object.Size == 0 {
		if below, _, _ := store.List(ctx, s.Key+"/", ""); len(below) > 0 || object.Folder {
			return nil, failure.Refusedf("%s is a folder, not an object: add a / to the end of the url to fetch what is in it", s.URL)
		}
	}
	if err != nil {
		return nil, err
	}
	object.Digest = cmp.Or(s.digest, object.Digest)
	files := []source.File{(&entry{store: store, object: object}).file(path.Base(s.Key))}
	if err := s.addDigest(ctx, &files[0]); err != nil {
		return nil, err
	}
	// Only a prefix can take in the change of one object.
	files[0].Object = nil
	return &source.Listing{Revision: cmp.Or(s.digest.String(), strings.Trim(object.Version, `"`)), Single: true, Files: files}, nil
}

// addDigest asks for the digest of an item's only file, which may go to a decoder.
func (s *bucketSource) addDigest(ctx context.Context, file *source.File) error {
	if file.Digest != nil || file.Size == 0 {
		return nil
	}
	return s.env.Retry(ctx, func() (err error) {
		file.Digest, err = file.Object.Digest(ctx)
		return err
	})
}
