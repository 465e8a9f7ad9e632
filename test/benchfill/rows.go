package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/volprime/volprime/internal/fill/progress"
	"github.com/volprime/volprime/test/s3server"
	"github.com/volprime/volprime/test/tools"
)

// rowMaker makes a row's data, and is chosen by its name.
type rowMaker struct {
	name    string
	prepare func(context.Context, *bench) (*row, error)
}

// rows are measured in order. Other files append theirs in init.
var rows = []rowMaker{
	{"file", func(ctx context.Context, b *bench) (*row, error) { return b.fileRow(ctx, false) }},
	{"throttled", func(ctx context.Context, b *bench) (*row, error) { return b.fileRow(ctx, true) }},
	{"tar.zst", packing{"tar.zst", "zstd", "", "-d"}.row},
	{"tar.gz", packing{"tar.gz", "pigz", "", "-d"}.row},
	{"tar.xz-blocks", packing{"tar.xz in blocks", "xz", "-T0 " + quickXZ, "-d -T0"}.row},
	{"tar.xz", packing{"tar.xz in one block", "xz", "-T1 " + quickXZ, "-d"}.row},
	{"tar.bz2", packing{"tar.bz2", "lbzip2", "", "-d"}.row},
	{"zip", zipRow},
	{"qcow2", diskFormat{"qcow2", "qcow2", ""}.row},
	{"qcow2-compressed", diskFormat{"compressed qcow2", "qcow2", "-c"}.row},
	{"vmdk", diskFormat{"sparse VMDK", "vmdk", ""}.row},
	{"vmdk-stream", diskFormat{"stream-optimized VMDK", "vmdk", "-o subformat=streamOptimized"}.row},
	{"vhd", diskFormat{"dynamic VHD", "vpc", "-o force_size=on"}.row},
	{"vhd-fixed", diskFormat{"fixed VHD", "vpc", "-o force_size=on,subformat=fixed"}.row},
	{"vhdx", diskFormat{"VHDX", "vhdx", ""}.row},
	{"vdi", diskFormat{"VDI", "vdi", ""}.row},
	{"s3-small", func(ctx context.Context, b *bench) (*row, error) { return b.s3Row(ctx, true) }},
	{"s3-large", func(ctx context.Context, b *bench) (*row, error) { return b.s3Row(ctx, false) }},
	{"copy-large", func(ctx context.Context, b *bench) (*row, error) { return b.copyRow(ctx, false) }},
	{"copy-small", func(ctx context.Context, b *bench) (*row, error) { return b.copyRow(ctx, true) }},
}

// clusterRows come last, since their cluster takes a share of the cores from then on.
var clusterRows = []rowMaker{
	{"upload-large", func(ctx context.Context, b *bench) (*row, error) { return b.uploadRow(ctx, false) }},
	{"upload-small", func(ctx context.Context, b *bench) (*row, error) { return b.uploadRow(ctx, true) }},
}

func (b *bench) scaled(n int64) int64 { return max(int64(float64(n)*b.scale), 1) }

func (b *bench) largeSize() int64 { return b.scaled(1024) << 20 }

// largeFile makes www/large, unless it is there, and returns its digest.
func (b *bench) largeFile() (string, error) {
	name, hash := filepath.Join(b.www, "large"), sha256.New()
	to := io.Writer(hash)
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		defer f.Close()
		to = io.MultiWriter(hash, f)
	} else if !errors.Is(err, os.ErrExist) {
		return "", err
	}
	_, err = io.CopyN(to, rand.NewChaCha8([32]byte{}), b.largeSize())
	return fmt.Sprintf("%x", hash.Sum(nil)), err
}

func (b *bench) fileRow(ctx context.Context, throttled bool) (*row, error) {
	digest, err := b.largeFile()
	if err != nil {
		return nil, err
	}
	aria2c, err := tools.Path(ctx, "aria2c")
	if err != nil {
		return nil, err
	}
	r := &row{work: progress.Size(b.largeSize()) + " with sha256", check: `cmp www/large "$OUT/large"`}
	url := b.url + "/large"
	aria := func(name, flags string) command {
		return command{name, fmt.Sprintf(`%s -q --no-conf --file-allocation=none %s --checksum=sha-256=%s -d "$OUT" %s`, quote(aria2c), flags, digest, url)}
	}
	if throttled {
		url = b.serveThrottled(25e6) + "/large"
		r.work = "the same at 25 MB/s a connection"
	} else {
		r.peers = []command{
			{"`curl \\| tee \\| openssl dgst`", fmt.Sprintf(`curl -fsS %s | tee "$OUT/large" | openssl dgst -sha256 | grep -q %s`, url, digest)},
			aria("`aria2c`", ""),
		}
	}
	r.peers = append(r.peers, aria("`aria2c -x16`", "-x16 -s16 -k1M"))
	r.item = fmt.Sprintf("{http: {url: %q, sha256: %q}}", url, digest)
	return r, nil
}

func (b *bench) s3Row(ctx context.Context, small bool) (*row, error) {
	program, err := tools.Path(ctx, "s5cmd")
	if err != nil {
		return nil, err
	}
	if b.s3 == nil {
		_, err := b.shell(ctx, fmt.Sprintf(`mkdir -p s3 secrets/keys; echo %s >secrets/keys/AWS_ACCESS_KEY_ID; echo %s >secrets/keys/AWS_SECRET_ACCESS_KEY`,
			quote(s3server.AccessKey), quote(s3server.SecretKey)))
		if err != nil {
			return nil, err
		}
		if b.s3, err = s3server.Start(ctx, filepath.Join(b.dir, "s3"), "127.0.0.1"); err != nil {
			return nil, err
		}
		b.stops = append(b.stops, b.s3.Stop)
	}
	s5cmd := quote("env", "AWS_REGION=us-east-1", "AWS_ACCESS_KEY_ID="+s3server.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3server.SecretKey,
		program, "--log=error", "--endpoint-url="+b.s3.URL)
	r := &row{work: "S3, one object of " + progress.Size(b.largeSize()), check: `cmp www/large "$OUT/large"`}
	url, from, to := "s3://"+s3server.PrivateBucket+"/large", "www/large", ""
	if small {
		url, from, to = "s3://"+s3server.PrivateBucket+"/small/", "small/", "*"
		r = &row{work: fmt.Sprintf("S3, %d objects of 1 to 16 KiB", b.scaled(10_000)), many: true, check: `diff -r small "$OUT"`}
		err = b.smallFiles()
	} else {
		_, err = b.largeFile()
	}
	if err == nil {
		_, err = b.shell(ctx, fmt.Sprintf("%s --numworkers 16 cp %s %s", s5cmd, from, url))
	}
	r.item = fmt.Sprintf("{s3: {url: %q, endpoint: %q, region: us-east-1, secretRef: {name: keys}}}", url, b.s3.URL)
	r.peers = []command{{"`s5cmd`", fmt.Sprintf(`%s cp %s "$OUT/"`, s5cmd, quote(url+to))}}
	return r, err
}

func (b *bench) smallFiles() error {
	random := rand.NewChaCha8([32]byte{})
	content := make([]byte, 16<<10)
	for i := range b.scaled(10_000) {
		dir := filepath.Join(b.dir, "small", fmt.Sprint(i/100))
		size := (1 + i%16) << 10
		_, _ = random.Read(content[:size])
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), content[:size], 0o644)); err != nil {
			return err
		}
	}
	return nil
}
