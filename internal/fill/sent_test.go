package fill

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/volprime/volprime/api/v1alpha1"
	"github.com/volprime/volprime/internal/fill/failure"
	"github.com/volprime/volprime/internal/fill/survey"
	"github.com/volprime/volprime/internal/report"
	"github.com/volprime/volprime/internal/transfer"
	"github.com/volprime/volprime/internal/transfer/sender"
)

// mixedFolder returns a folder of 24 MiB, half of it in one file in the middle.
func mixedFolder(t *testing.T) string {
	dir := t.TempDir()
	for i := range 96 {
		name := filepath.Join(dir, fmt.Sprintf("%c/%d", "az"[i%2], i))
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, random(byte(i), 128<<10), 0o644))
	}
	must(t, os.WriteFile(filepath.Join(dir, "large"), random(200, 12*mib), 0o640))
	sh(t, dir, `ln a/0 z/hard; ln -s ../large z/soft; chmod 750 a`)
	return dir
}

func wantSame(t *testing.T, from, to string) {
	t.Helper()
	if diff := cmp.Diff(readTree(t, from, true), readTree(t, to, true)); diff != "" {
		t.Errorf("the copy differs (-source +copy):\n%s", diff)
	}
}

func TestACopyKeepsWhatCpKeeps(t *testing.T) {
	t.Parallel()
	from, to, address := tempDir(t), tempDir(t), ownAddress()
	sh(t, from, `mkdir -p d/e empty lost+found/junk d/lost+found; echo text >d/f; ln d/f hard; ln -s /etc/passwd out; ln -s gone dangling; mkfifo pipe
		: >nothing; echo x >$'odd\xff\n name'; echo run >tool; head -c 3M /dev/urandom >large; head -c 2M /dev/zero >zeros
		echo a >holes; truncate -s 9M holes; echo b >>holes; truncate -s 20M holes; truncate -s 100K small-hole
		if [ "$(id -u)" = 0 ]; then chown -h 12:34 d d/f out tool; fi
		chmod 4711 tool; chmod 400 large; touch -h -d '2001-02-03 04:05:06.789' d/f out d/e; touch -d 1969-01-01 nothing; chmod 2555 d`)
	for _, name := range []string{"zeros", "empty"} {
		must(t, unix.Setxattr(filepath.Join(from, name), "user.note", []byte("a=b&\x00"), 0))
	}
	r, l := receive(t, address, to, claimItem("", "")), copyLine(t, address)
	must(t, l.copy(t.Context(), sender.Volume{From: from}))
	got := r.wait().succeeded(t)
	must(t, os.RemoveAll(filepath.Join(from, "lost+found")))
	wantSame(t, from, to)
	for _, name := range []string{"zeros", "empty"} {
		value := make([]byte, 16)
		if n, err := unix.Getxattr(filepath.Join(to, name), "user.note", value); err != nil || string(value[:n]) != "a=b&\x00" {
			t.Errorf("the attribute of %s is %q: %v", name, value, err)
		}
	}
	if at := sh(t, to, `stat -c %y d/f`); !bytes.Contains(at, []byte("06.789")) {
		t.Errorf("the time is %s", at)
	}
	if stored := allocatedBytes(t, to+"/holes") + allocatedBytes(t, to+"/small-hole"); stored > 64<<10 || l.Sent() > 3*mib+64<<10 {
		t.Errorf("the holes take %d bytes, and %d were sent", stored, l.Sent())
	}
	if !strings.HasPrefix(got.Revisions[0], "list:") || got.Size.Files != 8 || len(got.Warnings) > 0 {
		t.Errorf("got %+v", got.Result)
	}
}

func TestAVastHoleTakesNoTime(t *testing.T) {
	t.Parallel()
	from, to, address := t.TempDir(), t.TempDir(), ownAddress()
	sh(t, from, `truncate -s 4T f; echo end >>f`)
	r := receive(t, address, to, claimItem("", ""))
	must(t, copyLine(t, address).copy(t.Context(), sender.Volume{From: from}))
	r.wait().succeeded(t)
	sh(t, to, `test "$(stat -c %s f)" = $(((4<<40)+4)); test "$(tail -c 4 f)" = end`)
}

func TestEachClaimHasItsOwnSender(t *testing.T) {
	t.Parallel()
	from, to, address := t.TempDir(), t.TempDir(), ownAddress()
	sh(t, from, `mkdir sub empty; echo -n 1 >sub/f; tar -czf a.tgz sub; : >nothing`)
	r := receive(t, address, to, claimItem("tree", ""), claimItem("unpacked", archive), claimItem("", ""), claimItem("void", ""), claimItem("", ""), inlineItem("i", "2"))
	sent := make(chan error)
	for i, path := range []string{"sub/", "a.tgz", "sub/f", "empty", "nothing"} {
		l := copyLine(t, address)
		l.Item = i
		go func() { sent <- l.copy(t.Context(), sender.Volume{From: from, Path: path}) }()
	}
	for range 5 {
		must(t, <-sent)
	}
	r.wait().succeeded(t)
	wantTree(t, to, map[string]string{"tree": "/", "tree/f": "1", "unpacked": "/", "unpacked/sub": "/", "unpacked/sub/f": "1", "f": "1", "void": "/", "nothing": "", "i": "2"})
}

func TestADeviceIsCopiedRaw(t *testing.T) {
	t.Parallel()
	// It starts like something to unpack.
	data := append(gzipped(random(1, mib)), make([]byte, 8*mib)...)
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/from", append(bytes.Clone(data), "past the length"...), 0o600))
	must(t, os.WriteFile(dir+"/device", random(2, len(data)), 0o600))
	for target, result := range map[string]string{"device": "device", "folder": "folder/disk.img"} {
		address := ownAddress()
		r, l := receive(t, address, filepath.Join(dir, target), claimItem("", "")), copyLine(t, address)
		must(t, l.copy(t.Context(), sender.Volume{From: dir + "/from", Length: int64(len(data))}))
		r.wait().succeeded(t)
		if got, err := os.ReadFile(filepath.Join(dir, result)); err != nil || !bytes.Equal(got, data) || l.Sent() > mib+64<<10 {
			t.Errorf("%s: got %d bytes of %d, for which %d were sent: %v", target, len(got), len(data), l.Sent(), err)
		}
	}
}

func TestWhatNoRetryMendsEndsBothSides(t *testing.T) {
	t.Parallel()
	from := t.TempDir()
	sh(t, from, `mkdir sub; ln -s /etc out; head -c 2M /dev/urandom >f; truncate -s 1M small`)
	for _, c := range []struct {
		volume sender.Volume
		how    v1alpha1.Unpack
		target string
		cause  string
	}{
		{sender.Volume{From: from, Path: "absent"}, "", t.TempDir(), `no file or folder "absent"`},
		{sender.Volume{From: from, Path: "out"}, "", t.TempDir(), "escapes"},
		{sender.Volume{From: from + "/f", Path: "sub"}, "", t.TempDir(), "block device"},
		{sender.Volume{From: from + "/f", Length: 3 * mib}, "", t.TempDir(), "its data has"},
		{sender.Volume{From: from, Path: "sub"}, archive, t.TempDir(), "is a folder"},
		{sender.Volume{From: from, Path: "sub"}, "", from + "/small", "is a tree"},
		{sender.Volume{From: from + "/f"}, "", from + "/small", "larger than the volume"},
	} {
		address := ownAddress()
		r := receive(t, address, c.target, claimItem("", c.how))
		outcome{err: copyLine(t, address).copy(t.Context(), c.volume)}.failed(t, forGood, c.cause)
		r.wait().failed(t, forGood, c.cause)
	}
}

func TestOnlyTheCopysKeyGetsIn(t *testing.T) {
	t.Parallel()
	from, to, address := t.TempDir(), t.TempDir(), ownAddress()
	r := receive(t, address, to, claimItem("", ""))
	soon(t, "the worker listens", func() bool { return strings.Contains(r.logged(), "waiting") })
	other, err := transfer.DialWithKey(address, "the key of another copy")
	must(t, err)
	for _, l := range []*line{newLine(other, false), uploadLine(address)} {
		l.Patience = time.Nanosecond
		if err := l.copy(t.Context(), sender.Volume{From: from}); !errors.Is(err, sender.ErrUnreachable) {
			t.Errorf("got %v", err)
		}
	}
	must(t, copyLine(t, address).copy(t.Context(), sender.Volume{From: from}))
	r.wait().succeeded(t)

	fillWith(t, Options{Target: to, Listen: address}, claimItem("", "")).failed(t, forGood, transfer.KeyVariable)
	fillWith(t, Options{Target: to, Listen: ":0"}, uploadItem("")).failed(t, forGood, "loopback")
	fillAt(t, to, uploadItem("")).failed(t, forGood, "--listen")
}

func TestCutsAndDamageAreMended(t *testing.T) {
	t.Parallel()
	from := mixedFolder(t)
	for _, name := range []string{"", "large"} {
		to, address := t.TempDir(), ownAddress()
		r, l := receive(t, address, to, uploadItem("")), uploadLine(address)
		l.hook = func(before int64, p []byte) error {
			switch turn := (before + int64(len(p))) / (3 * mib); {
			case turn == before/(3*mib):
			case turn%2 == 0:
				return errors.New("cut")
			case turn < 4:
				p[len(p)/2]++
			}
			return nil
		}
		must(t, l.upload(t.Context(), filepath.Join(from, name)))
		if got := r.wait().succeeded(t); !strings.Contains(got.log, "damaged") {
			t.Errorf("the damage was not seen:\n%s", got.log)
		}
		sh(t, to, `diff -r --no-dereference "$1" ./$2`, filepath.Join(from, name), name)
	}
}

func TestAnUploadSendsOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	from := mixedFolder(t)
	for _, c := range []struct {
		name        string
		size, first int64
	}{{"", 24 * mib, 5 * mib}, {"", 24 * mib, 14 * mib}, {"", 24 * mib, 22 * mib}, {"large", 12 * mib, 8 * mib}} {
		for _, evicted := range []bool{false, true} {
			to, address, name := t.TempDir(), ownAddress(), filepath.Join(from, c.name)
			r := receive(t, address, to, uploadItem(""))
			uploadPart(t, address, name, c.first)
			soon(t, "the worker waits again", func() bool { return strings.Count(r.logged(), report.WaitingLine) == 2 })
			if _, filling := report.LastProgress([]byte(r.logged())); filling {
				t.Errorf("a worker that waits shows progress:\n%s", r.logged())
			}
			if evicted {
				r.evict()
				r.wait().failed(t, forNow, "canceled")
				r = receive(t, address, to, uploadItem(""))
			}
			l := uploadLine(address)
			must(t, l.upload(t.Context(), name))
			if got := r.wait().succeeded(t); l.Sent() > c.size-c.first+3*mib+mib/2 || got.Bytes != c.size {
				t.Errorf("%+v, evicted %v: %d bytes were sent again, and %d are counted", c, evicted, l.Sent(), got.Bytes)
			}
			if sh(t, to, `diff -r --no-dereference "$1" ./$2`, name, c.name); c.name == "" {
				wantSame(t, from, to)
			}
		}
	}
}

// overwrite changes a byte that no sample covers, and puts the file's time back.
const overwrite = `t=$(stat -c %y large); printf 'new' | dd of=large bs=1 seek=5000 conv=notrunc status=none; touch -d "$t" large`

func TestAFileThatChangedIsNeverMixed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"", "large"} {
		from, to, address := mixedFolder(t), t.TempDir(), ownAddress()
		r := receive(t, address, to, uploadItem(""))
		uploadPart(t, address, filepath.Join(from, name), 9*mib)
		sh(t, from, overwrite+`; rm a/2`)
		l := uploadLine(address).after(9*mib, func() { sh(t, from, strings.Replace(overwrite, "new", "newer", 1)) })
		if err := l.upload(t.Context(), filepath.Join(from, name)); !errors.Is(err, sender.ErrChanged) {
			t.Fatalf("a change during the upload gives %v", err)
		}
		must(t, uploadLine(address).upload(t.Context(), filepath.Join(from, name)))
		r.wait().succeeded(t)
		sh(t, to, `diff -r --no-dereference "$1" ./$2`, filepath.Join(from, name), name)
	}
}

func TestACopyOfAClaimThatChanges(t *testing.T) {
	t.Parallel()
	for _, change := range []string{`echo more >>a/0`, `rm z/95`, `echo new >z/zz`, `truncate -s 1 large z/1`} {
		for _, inUse := range []bool{false, true} {
			from, to, address := mixedFolder(t), t.TempDir(), ownAddress()
			r := receive(t, address, to, claimItem("", ""))
			err := copyLine(t, address).after(8*mib, func() { sh(t, from, change) }).copy(t.Context(), sender.Volume{From: from, InUse: inUse})
			if inUse {
				must(t, err)
				r.wait().succeeded(t)
				sh(t, to, `cmp z/3 "$1/z/3"`, from)
				continue
			}
			if r.wait().failed(t, forNow, "changed while"); !errors.Is(err, sender.ErrChanged) || failure.IsPermanent(err) {
				t.Errorf("%s: the sender says %v", change, err)
			}
		}
	}
}

func TestClearKeepsNothingOfACommittedUpload(t *testing.T) {
	t.Parallel()
	needRoot(t)
	from, to, address := tempDir(t), openDir(t), ownAddress()
	sh(t, to, `mkdir lost+found; chmod 777 .`)
	for _, change := range []string{
		`mkdir -p locked/inner was-folder; touch kept gone locked/inner/f; ln -s locked link; chmod 555 locked/inner locked`,
		`rm -r gone locked link was-folder; touch was-folder`,
	} {
		sh(t, from, change)
		worker := newProcess(t, to, uploadItem("")).asPodUser(t)
		worker.Args = append(worker.Args, "--listen", address, "--clear")
		must(t, worker.Start())
		must(t, uploadLine(address).upload(t.Context(), from))
		worker.ends(t, 0, "filled")
	}
	sh(t, to, `test "$(echo $(ls -A))" = "kept lost+found was-folder"; test -f was-folder`)
}

func TestClearLeavesNothingOfALongerUploadOnADevice(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	opts := Options{Target: dir + "/device", Listen: ownAddress(), Clear: true}
	must(t, os.WriteFile(opts.Target, make([]byte, 4*mib), 0o600))
	for seed, size := range []int{3 * mib, mib} {
		want := make([]byte, 4*mib)
		copy(want, random(byte(seed), size))
		must(t, os.WriteFile(dir+"/image", want[:size], 0o600))
		r := receiveWith(t, opts, uploadItem(""))
		must(t, uploadLine(opts.Listen).upload(t.Context(), dir+"/image"))
		r.wait().succeeded(t)
		if got, err := os.ReadFile(opts.Target); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("after %d bytes the device holds more or other data: %v", size, err)
		}
	}
}

func TestClearKeepsAnUploadThatIsUnderWay(t *testing.T) {
	t.Parallel()
	from, opts := mixedFolder(t), Options{Target: t.TempDir(), Listen: ownAddress(), Clear: true}
	r := receiveWith(t, opts, uploadItem(""))
	uploadPart(t, opts.Listen, from, 20*mib)
	r.evict()
	r.wait()
	r, l := receiveWith(t, opts, uploadItem("")), uploadLine(opts.Listen)
	must(t, l.upload(t.Context(), from))
	if r.wait().succeeded(t); l.Sent() > 8*mib {
		t.Errorf("%d bytes were sent again", l.Sent())
	}
	wantSame(t, from, opts.Target)
}

func TestARangeThatWaitsForItsTurnIsNotCut(t *testing.T) {
	t.Parallel()
	dir, opts := t.TempDir(), Options{Target: t.TempDir(), Listen: ownAddress(), Stall: 30 * time.Millisecond}
	must(t, os.WriteFile(dir+"/f", random(1, 48*mib), 0o600))
	r := receiveWith(t, opts, uploadItem(""))
	must(t, uploadLine(opts.Listen).after(24*mib, func() { time.Sleep(2 * time.Second) }).upload(t.Context(), dir+"/f"))
	if got := r.wait().succeeded(t); strings.Contains(got.log, "slowed") {
		t.Errorf("a connection was cut:\n%s", got.log)
	}
}

func TestASecondUploadIsRefused(t *testing.T) {
	t.Parallel()
	from, to, address := mixedFolder(t), t.TempDir(), ownAddress()
	r := receive(t, address, to, uploadItem(""))
	var second error
	must(t, uploadLine(address).after(mib, func() { second = uploadLine(address).upload(t.Context(), t.TempDir()) }).upload(t.Context(), from))
	outcome{err: second}.failed(t, forNow, "another upload")
	r.wait().succeeded(t)
	wantSame(t, from, to)
}

func TestAReplacedSenderTakesOver(t *testing.T) {
	t.Parallel()
	from, to, address := mixedFolder(t), t.TempDir(), ownAddress()
	r := receive(t, address, to, claimItem("", ""))
	next := copyLine(t, address)
	var second error
	first := copyLine(t, address).after(20*mib, func() { second = next.copy(t.Context(), sender.Volume{From: from}) }).copy(t.Context(), sender.Volume{From: from})
	outcome{err: first}.failed(t, forNow, "taken over")
	if must(t, second); next.Sent() > 20*mib {
		t.Errorf("the second sent %d bytes", next.Sent())
	}
	r.wait().succeeded(t)
	wantSame(t, from, to)
}

func TestTheSendCommand(t *testing.T) {
	t.Parallel()
	from, address := openDir(t), ownAddress()
	sh(t, from, `echo -n text >f`)
	send := func(args ...string) *process {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		t.Cleanup(cancel)
		p := &process{Cmd: exec.CommandContext(ctx, program(t), append([]string{"send", "--from", from, "--to", address}, args...)...)}
		p.Stdout, p.Stderr, p.Env = &p.output, &p.output, []string{transfer.KeyVariable + "=" + copyKey}
		return p
	}
	send("--patience", "1ms").ends(t, 1, "NetworkPolicy")
	send("--expect", "1:00").ends(t, report.ExitDiffers, "other data")

	to := t.TempDir()
	worker := newProcess(t, to, claimItem("", ""))
	worker.Args, worker.Env = append(worker.Args, "--listen", address), []string{transfer.KeyVariable + "=" + copyKey}
	must(t, worker.Start())
	fingerprint, err := survey.Fingerprint(t.Context(), from, 0)
	must(t, err)
	send("--item", "3").ends(t, report.ExitPermanent, "no sender for items[3]")
	send("--expect", fingerprint).ends(t, 0, "has all")
	worker.ends(t, 0, "filled")
	wantTree(t, to, map[string]string{"f": "text"})

	needRoot(t)
	sh(t, from, `chmod 600 f`)
	r := receive(t, address, t.TempDir(), claimItem("", ""))
	send().asPodUser(t).ends(t, report.ExitPermanent, "spec.owner")
	r.wait().failed(t, forGood, "spec.owner")
}
