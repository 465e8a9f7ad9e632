package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/volprime/volprime/internal/fill/progress"
)

// folderRow returns a row whose data is a folder, with one large file or with the Go root.
func (b *bench) folderRow(ctx context.Context, what string, many bool) (r *row, folder string, err error) {
	if many {
		return &row{work: what + " of the Go root", many: true, check: `diff -r --no-dereference tree "$OUT"`}, "tree", b.goRoot(ctx)
	}
	if _, err = b.largeFile(); err == nil {
		_, err = b.shell(ctx, "mkdir -p one; ln -f www/large one/")
	}
	return &row{work: what + " of " + progress.Size(b.largeSize()), check: `cmp www/large "$OUT/large"`}, "one", err
}

// copyRow counts the CPU time of both ends, and the memory of the larger.
func (b *bench) copyRow(ctx context.Context, many bool) (*row, error) {
	r, folder, err := b.folderRow(ctx, "a copy", many)
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r.item, r.socket = "{persistentVolumeClaim: {name: other}}", true
	r.ours = fmt.Sprintf(`export VOLPRIME_COPY_KEY=$(cat /proc/sys/kernel/random/uuid)
		%[1]s send --from %[2]s --to %[3]s --patience 10s &
		%[1]s fill --source source.yaml --listen %[3]s --target "$OUT"; wait $!`, quote(b.worker), folder, listener.Addr())
	r.peers = []command{{"`tar \\| tar` over a socket", fmt.Sprintf(`tar -c -C %s . >&3 4<&- & exec 3>&-; tar -xB -C "$OUT" <&4; wait $!`, folder)}}
	return r, listener.Close()
}

// connect returns the two ends of a TCP connection on loopback.
func connect(ctx context.Context) (ends []*os.File, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	near, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	defer near.Close()
	far, err := listener.Accept()
	if err != nil {
		return nil, err
	}
	defer far.Close()
	out, outErr := near.(*net.TCPConn).File()
	in, inErr := far.(*net.TCPConn).File()
	return []*os.File{out, in}, errors.Join(outErr, inErr)
}
