// Command benchfill runs `volprime fill` and the usual tools in turn on the same data, sync included, and prints the
// ratios of their times as a Markdown table. It fails if a result differs from its source.
package main

import (
	"bytes"
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/volprime/volprime/test/cluster"
	"github.com/volprime/volprime/test/peers"
	"github.com/volprime/volprime/test/s3server"
	"github.com/volprime/volprime/test/tools"
)

func main() {
	b := &bench{}
	flag.StringVar(&b.filter, "rows", "", "run only the rows whose names match this regular expression")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the sizes by this")
	flag.IntVar(&b.runs, "runs", 5, "runs of each command, of which the median counts")
	flag.BoolVar(&b.alone, "alone", false, "leave out the peers, to measure only memory")
	flag.StringVar(&b.dir, "dir", "", "where to work, on the disk to be measured (default: the folder for temporary files)")
	flag.StringVar(&b.worker, "worker", "", "the volprime program (default: build it)")
	flag.Parse()
	if slices.ContainsFunc(clusterRows, func(r rowMaker) bool { chosen, _ := regexp.MatchString(b.filter, r.name); return chosen }) && os.Geteuid() == 0 {
		cluster.Enter()
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "benchfill:", err)
		os.Exit(1)
	}
}

type bench struct {
	filter, dir, worker string
	scale               float64
	runs                int
	alone               bool

	// www is the folder that nginx serves at url.
	www, url   string
	s3         *s3server.Server
	cluster    *cluster.Cluster
	kubeconfig string
	stops      []func()
	outputs    int
}

// row is one line of the table. Scripts write into $OUT.
type row struct {
	work string
	// item is the one item of the VolumeSource, in YAML.
	item  string
	peers []command
	// check fails unless $OUT holds the right data.
	check string
	// many says that there are many files. ext4 is slow to create files just after others were removed, so their
	// folders stay until the end.
	many bool

	// ours, unless empty, is run in the place of a plain fill.
	ours string
	// socket gives each script the two ends of a TCP connection, as its files 3 and 4.
	socket bool
	// find and remove are for a row whose $OUT names a claim. The first returns the folder of its volume.
	find   func(ctx context.Context, claim string) (string, error)
	remove string
}

type command struct{ name, script string }

func (b *bench) run(ctx context.Context) (err error) {
	filter, err := regexp.Compile(b.filter)
	if err != nil {
		return err
	}
	if b.runs < 1 || b.scale <= 0 {
		return fmt.Errorf("-runs and -scale must be above 0")
	}
	if b.worker == "" {
		if b.worker, err = tools.Binary(ctx, "./cmd/volprime"); err != nil {
			return err
		}
	}
	if b.dir, err = os.MkdirTemp(b.dir, "benchfill-"); err != nil {
		return err
	}
	defer func() {
		for _, stop := range b.stops {
			stop()
		}
		_ = os.RemoveAll(b.dir)
	}()
	b.www = filepath.Join(b.dir, "www")
	if err := os.Mkdir(b.www, 0o755); err != nil {
		return err
	}
	url, stop, err := peers.Nginx(ctx, b.dir, b.www, "")
	if err != nil {
		return err
	}
	b.url, b.stops = url, append(b.stops, stop)

	fmt.Printf("%d cores, %s, median of %d runs\n\n", runtime.NumCPU(), runtime.Version(), b.runs)
	fmt.Println("| Work | Peer | Ours | Peer's | Ratio | CPU, ours | CPU, peer's | Our peak memory |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|")
	for i, r := range slices.Concat(rows, clusterRows) {
		if !filter.MatchString(r.name) {
			continue
		}
		if i >= len(rows) && !cluster.CanRunKubelet() {
			fmt.Fprintf(os.Stderr, "benchfill: row %s is left out: %v\n", r.name, cluster.ErrNeedsRoot)
			continue
		}
		row, err := r.prepare(ctx, b)
		if err == nil {
			err = b.measure(ctx, row)
		}
		if err != nil {
			return fmt.Errorf("row %s: %w", r.name, err)
		}
	}
	return nil
}

type sample struct {
	wall, cpu time.Duration
	memory    int64
}

func (b *bench) measure(ctx context.Context, r *row) error {
	manifest := filepath.Join(b.dir, "source.yaml")
	if err := os.WriteFile(manifest, []byte("{apiVersion: volprime.io/v1alpha1, kind: VolumeSource, spec: {items: ["+r.item+"]}}"), 0o600); err != nil {
		return err
	}
	commands := []command{{"", cmp.Or(r.ours, fmt.Sprintf(`exec %s fill --source source.yaml --secrets secrets --scratch . --target "$OUT"`, quote(b.worker)))}}
	for _, peer := range r.peers {
		if !b.alone {
			commands = append(commands, command{peer.name, peer.script + `; sync -f "$OUT"`})
		}
	}
	samples := make([][]sample, len(commands))
	for run := range b.runs {
		for turn := range commands {
			// Nobody always goes first.
			i := (turn + run) % len(commands)
			s, err := b.sample(ctx, r, commands[i], run == 0)
			if err != nil {
				return err
			}
			samples[i] = append(samples[i], s)
		}
	}

	ours, memory := median(samples[0]), slices.MaxFunc(samples[0], func(a, b sample) int { return cmp.Compare(a.memory, b.memory) }).memory
	if b.alone {
		fmt.Printf("| %s | | %.2f s | | | %.2f s | | %d MiB |\n", r.work, ours.wall.Seconds(), ours.cpu.Seconds(), memory>>20)
		return nil
	}
	fastest := 1
	for i := 2; i < len(commands); i++ {
		if median(samples[i]).wall < median(samples[fastest]).wall {
			fastest = i
		}
	}
	peer := median(samples[fastest])
	fmt.Printf("| %s | %s | %.2f s | %.2f s | **%.2f** | %.2f s | %.2f s | %d MiB |\n", r.work, commands[fastest].name,
		ours.wall.Seconds(), peer.wall.Seconds(), ours.wall.Seconds()/peer.wall.Seconds(), ours.cpu.Seconds(), peer.cpu.Seconds(), memory>>20)
	return nil
}

func (b *bench) sample(ctx context.Context, r *row, c command, check bool) (sample, error) {
	b.outputs++
	out := fmt.Sprintf("OUT=out%d; ", b.outputs)
	if _, err := b.shell(ctx, out+`mkdir "$OUT"; sync -f .`); err != nil {
		return sample{}, err
	}
	var socket []*os.File
	if r.socket {
		var err error
		if socket, err = connect(ctx); err != nil {
			return sample{}, err
		}
	}
	start := time.Now()
	state, err := b.shell(ctx, out+c.script, socket...)
	if err != nil {
		return sample{}, err
	}
	s := sample{time.Since(start), state.UserTime() + state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss << 10}
	result := fmt.Sprint("out", b.outputs)
	if check && r.find != nil {
		result, err = r.find(ctx, result)
	}
	if check && err == nil {
		_, err = b.shell(ctx, "OUT="+quote(result)+"; "+r.check)
	}
	if err == nil && !r.many {
		_, err = b.shell(ctx, out+`rm -r "$OUT" scratch* -f; `+r.remove)
	}
	return s, err
}

func median(samples []sample) sample {
	var wall, cpu []time.Duration
	for _, s := range samples {
		wall, cpu = append(wall, s.wall), append(cpu, s.cpu)
	}
	slices.Sort(wall)
	slices.Sort(cpu)
	return sample{wall: wall[len(wall)/2], cpu: cpu[len(cpu)/2]}
}

// shell runs a script in the working folder, with no setting of the user's that could reach beyond loopback. It takes
// over the files.
func (b *bench) shell(ctx context.Context, script string, files ...*os.File) (*os.ProcessState, error) {
	cmd := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = b.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + b.dir, "AWS_EC2_METADATA_DISABLED=true"}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &output, &output, files
	err := cmd.Start()
	for _, f := range files {
		_ = f.Close()
	}
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", script, err, &output)
	}
	return cmd.ProcessState, nil
}

// quote makes words into those of a shell command.
func quote(words ...string) string {
	var quoted []string
	for _, word := range words {
		quoted = append(quoted, "'"+strings.ReplaceAll(word, "'", `'\''`)+"'")
	}
	return strings.Join(quoted, " ")
}
