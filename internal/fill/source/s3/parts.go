package s3

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/source"
	"github.com/volprime/volprime/internal/fill/source/bucket"
)

const maxParts = 10_000

// part is what a store says of one part of an object.
type part struct {
	size int64
	sum  string
}

type objectVersion struct{ key, version string }

// parts asks about the parts of an object that has a composite checksum.
type parts struct {
	store     *store
	object    bucket.Object
	composite *source.Composite
	count     int
}

// compositeDigest returns nil unless the header has a composite checksum, and the store tells where the parts end.
// Uploaders mostly make all parts but the last alike. If the first and the last fit that, the others are asked about
// only after a mismatch.
func (s *store) compositeDigest(ctx context.Context, object bucket.Object, header http.Header) (*source.Digest, error) {
	composite := source.OfferedComposite(header)
	if composite == nil {
		return nil, nil
	}
	p := parts{s, object, composite, composite.Parts}
	if _, count, found := strings.Cut(strings.Trim(object.Version, `"`), "-"); found && p.count == 0 {
		p.count, _ = strconv.Atoi(count)
	}
	if p.count < 2 || p.count > maxParts {
		return nil, nil
	}
	if ends, known := s.partEnds.Load(objectVersion{object.Key, object.Version}); known {
		return p.digest(ctx, ends.([]int64)), nil
	}
	outer, err := p.ask(ctx, 1, p.count)
	if err != nil {
		return nil, unlessRefused(err)
	}
	all := append(slices.Repeat(outer[:1], p.count-1), outer[1])
	if p.ends(all) == nil && outer[0].size < object.Size {
		if all, err = p.askAll(ctx); err != nil {
			return nil, unlessRefused(err)
		}
	}
	ends := p.ends(all)
	if ends == nil {
		return nil, nil
	}
	return p.digest(ctx, ends), nil
}

func (p parts) digest(ctx context.Context, ends []int64) *source.Digest {
	digest := p.composite.Over(ends)
	digest.Review = func(mismatch error) error { return p.review(ctx, ends, mismatch) }
	return digest
}

func unlessRefused(err error) error {
	if failure.IsRefused(err) {
		return nil
	}
	return err
}

// ends returns where each part but the last ends, or nil unless the parts make up the object.
func (p parts) ends(all []part) []int64 {
	var ends []int64
	var at int64
	for _, one := range all {
		if one.size <= 0 || one.size > p.object.Size-at {
			return nil
		}
		at += one.size
		ends = append(ends, at)
	}
	if at != p.object.Size {
		return nil
	}
	return ends[:len(ends)-1]
}

// review has an object that was hashed at the wrong ends fetched again. It accepts one whose store means something else
// by a composite.
func (p parts) review(ctx context.Context, hashedAt []int64, mismatch error) error {
	all, err := p.askAll(ctx)
	if err != nil {
		return err
	}
	sums := make([]string, len(all))
	for i := range all {
		sums[i] = all[i].sum
	}
	ends := p.ends(all)
	if ends == nil || p.composite.Contradicts(sums) {
		p.store.env.Warn("some objects of %s were uploaded in parts that do not fit their checksum, which thus did not verify them", p.store.spec.URL)
		return nil
	}
	if !slices.Equal(ends, hashedAt) {
		p.store.partEnds.Store(objectVersion{p.object.Key, p.object.Version}, ends)
		return fmt.Errorf("%w, or rather has parts of uneven sizes, which its checksum must follow", failure.ErrChanged)
	}
	return mismatch
}

func (p parts) askAll(ctx context.Context) ([]part, error) {
	numbers := make([]int, p.count)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return p.ask(ctx, numbers...)
}

func (p parts) ask(ctx context.Context, numbers ...int) ([]part, error) {
	found := make([]part, len(numbers))
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(8)
	for i := range numbers {
		all.Go(func() error {
			return p.store.env.Retry(ctx, func() error {
				resp, err := p.store.head(ctx, p.object, "partNumber="+strconv.Itoa(numbers[i])) //nolint:bodyclose // head has closed it.
				if err == nil {
					found[i] = part{resp.ContentLength, resp.Header.Get("X-Amz-Checksum-" + p.composite.Algorithm)}
				}
				return err
			})
		})
	}
	return found, all.Wait()
}
