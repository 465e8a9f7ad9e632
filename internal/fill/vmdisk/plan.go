package vmdisk

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"hash/maphash"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
)

// plan is what a format makes of an image: the disk's size, and the extents that hold anything but zeros.
//
// Headers and tables are read by range, which no digest covers. So each is listed as an extent too, and is compared
// with the same bytes of the stream when that passes.
type plan struct {
	fault
	*Converter
	ctx context.Context
	in  Input
	// spool is set if the image is read as a stream.
	spool   *spool
	extents extents
	seed    maphash.Seed
	// indexHash covers all that the plan was made from, so that a later attempt can tell that it has the same.
	indexHash hash.Hash

	// The format sets the rest.
	size int64
	// unit is what a compressed extent expands to, and newInflater makes a decoder for that.
	unit        int64
	newInflater func() (inflater, error)
	// shared says that two parts of the disk may be the same bytes of the file.
	shared bool
	// log holds changes that were still to be made to the file.
	log *vhdxLog
	// scan, if set, finds more extents in the rest of the stream.
	scan func(*copier) error
}

func (c *Converter) newPlan(ctx context.Context, f fault, in Input) *plan {
	p := &plan{fault: f, Converter: c, ctx: ctx, in: in, extents: extents{scratch: c.Scratch}, seed: maphash.MakeSeed(), indexHash: sha256.New()}
	if in.Size() == 0 {
		p.spool, p.extents.step = &spool{from: in, scratch: c.Scratch}, batchSize
	} else {
		// Short steps let a small file be resumed close to where it stopped.
		p.extents.step = int32(min(roundUp(in.Size()/128+1, 64<<10), batchSize))
	}
	return p
}

func (p *plan) close() {
	p.extents.close()
	if p.spool != nil {
		p.spool.close()
	}
}

// add lists a part of the disk that the file holds as it is. What lies past the disk's end is left out.
func (p *plan) add(host, guest, length int64) error {
	return p.extents.add(extent{host: host, guest: guest, length: int32(min(length, p.size-guest))})
}

// addCompressed lists one unit of the disk. stored is the most that it takes in the file, or storedInMarker.
func (p *plan) addCompressed(host, guest int64, stored int32) error {
	return p.extents.add(extent{host: host, guest: guest, length: int32(min(p.unit, p.size-guest)), stored: stored})
}

// peek reads bytes that the plan does not rest on. It returns how many the file has.
func (p *plan) peek(b []byte, offset int64) (int, error) {
	switch {
	case p.ctx.Err() != nil:
		return 0, context.Cause(p.ctx)
	case offset < 0 || offset > maxDiskSize:
		return 0, p.corrupt("it points to an impossible offset")
	case p.spool != nil:
		return p.spool.readAhead(p.ctx, b, offset)
	case offset >= p.in.Size() || len(b) == 0:
		return 0, nil
	}
	b = b[:min(int64(len(b)), p.in.Size()-offset)]
	return len(b), p.in.ReadRange(b, offset)
}

// whole takes b, of which the file had n bytes at offset, and makes it what the image means there.
func (p *plan) whole(b []byte, n int, offset int64) error {
	if p.log != nil {
		n = p.log.apply(b, n, offset)
	}
	if n < len(b) {
		return p.truncated()
	}
	return nil
}

// restOn makes bytes that were peeked at part of the plan.
func (p *plan) restOn(b []byte, offset int64) error {
	p.indexHash.Write(b)
	for at := 0; at < len(b); at += pieceSize {
		piece := b[at:min(at+pieceSize, len(b))]
		e := extent{host: offset + int64(at), guest: int64(maphash.Bytes(p.seed, piece)), length: int32(len(piece)), stored: storedIndex}
		if err := p.extents.add(e); err != nil {
			return err
		}
	}
	return nil
}

// read returns a header or a table. The caller bounds its length.
func (p *plan) read(offset, length int64) ([]byte, error) {
	b := make([]byte, length)
	n, err := p.peek(b, offset)
	if err == nil {
		err = p.whole(b, n, offset)
	}
	if err == nil {
		err = p.restOn(b, offset)
	}
	return b, err
}

// decode reads a header into the struct that h points to, and returns its bytes.
func decode[T any](p *plan, offset int64, order binary.ByteOrder, h *T) ([]byte, error) {
	b, err := p.read(offset, int64(binary.Size(h)))
	if err == nil {
		_, err = binary.Decode(b, order, h)
	}
	return b, err
}

// errSized ends a listing under SizeOnly. It comes in the place of tables that only a spool could reach.
var errSized = errors.New("the disk's size is known")

// headerOnly reports a stream of which only the disk's size is wanted.
func (p *plan) headerOnly() bool { return p.SizeOnly && p.spool != nil }

// entries calls visit for each entry of one table, which may be of any length. The disk's size must be set.
func (p *plan) entries(offset, count, size int64, visit func(i int64, entry []byte) error) error {
	if p.headerOnly() {
		return errSized
	}
	if p.spool == nil && p.log == nil && count > 0 && count > (p.in.Size()-offset)/size {
		return p.truncated()
	}
	for i := int64(0); i < count; {
		b, err := p.read(offset+i*size, min((count-i)*size, pieceSize))
		if err != nil {
			return err
		}
		for ; len(b) > 0; b, i = b[size:], i+1 {
			if err := visit(i, b[:size]); err != nil {
				return err
			}
		}
	}
	return nil
}

// table is one of the many tables of a second level. It maps the disk from guest on.
type table struct{ host, guest int64 }

const (
	// maxTables allows for 512 TiB of data in a usual qcow2 image, and for 32 TiB in a VMDK.
	maxTables = 1 << 20
	// tableRequests are under way at a time, since tables lie all over the file and each takes a round trip.
	tableRequests = 16
	// tableBytes is how much of them is in memory at a time.
	tableBytes = 4 << 20
)

func (p *plan) appendTable(list []table, t table) ([]table, error) {
	if len(list) == maxTables {
		return nil, p.tooManyTables()
	}
	return append(list, t), nil
}

func (p *plan) tooManyTables() error {
	return p.unsupported(" with more than the limit of 1,048,576 tables", convertIt)
}

// tables reads tables of the given size in the order of the file, and calls visit for each.
func (p *plan) tables(list []table, size int64, visit func(guest int64, table []byte) error) error {
	slices.SortFunc(list, func(a, b table) int { return cmp.Compare(a.host, b.host) })
	for i, t := range list {
		// A table that is used again and again would make a small image take for ever.
		if i > 0 && t.host < list[i-1].host+size {
			return p.corrupt("two of its tables overlap")
		}
		if p.spool == nil && t.host > p.in.Size()-size {
			return p.truncated()
		}
	}
	// An image with little data in many places is largely tables, which by range would be fetched twice.
	if p.spool == nil && int64(len(list))*size > p.in.Size()/10 {
		if p.SizeOnly {
			return errSized
		}
		p.spool = &spool{from: io.NewSectionReader(p.in.Forward(), 0, p.in.Size()), scratch: p.Scratch}
	}
	buffer := make([]byte, min(int64(len(list)), tableBytes/size)*size)
	for batch := range slices.Chunk(list, int(tableBytes/size)) {
		if err := p.fetchTables(batch, size, buffer); err != nil {
			return err
		}
		for i, t := range batch {
			b := buffer[int64(i)*size:][:size]
			if err := cmp.Or(p.restOn(b, t.host), visit(t.guest, b)); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetchTables puts tables into buffer one after another. Neighbours in the file share a request.
func (p *plan) fetchTables(list []table, size int64, buffer []byte) error {
	var all errgroup.Group
	if all.SetLimit(tableRequests); p.spool != nil {
		all.SetLimit(1)
	}
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	for first, end := 0, 1; first < len(list) && ctx.Err() == nil; first, end = end, end+1 {
		for end < len(list) && list[end].host == list[end-1].host+size {
			end++
		}
		b, host := buffer[int64(first)*size:int64(end)*size], list[first].host
		all.Go(func() error {
			n, err := p.peek(b, host)
			if err == nil {
				err = p.whole(b, n, host)
			}
			if err != nil {
				cancel()
			}
			return err
		})
	}
	return cmp.Or(all.Wait(), context.Cause(p.ctx))
}
