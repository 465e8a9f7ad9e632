// Command bench measures what the controller costs, against a bare client that
// does only the unavoidable on the same cluster in the same run.
// docs/benchmarks.md explains each row.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/volprime/volprime/test/cluster"
)

// sizes are the benchmark's flags.
type sizes struct {
	singles, rounds, small, large, aborts int
	pods, bound, populations, originMiB   int
}

// row is one line of the table.
type row struct {
	measure, goal, result string
	met                   bool
}

func main() {
	cluster.Enter()
	var n sizes
	flag.IntVar(&n.singles, "singles", 31, "how many claims a median is taken over")
	flag.IntVar(&n.rounds, "rounds", 3, "how many small bursts, and bursts of aborts, a median is taken over")
	flag.IntVar(&n.small, "small", 300, "size of the small burst")
	flag.IntVar(&n.large, "large", 3000, "size of the large burst")
	flag.IntVar(&n.aborts, "aborts", 300, "how many claims are aborted at once")
	flag.IntVar(&n.pods, "pods", 10000, "how many unrelated pods there are")
	flag.IntVar(&n.bound, "bound", 50000, "how many unrelated bound claims there are")
	flag.IntVar(&n.populations, "populations", 10000, "how many populations run before memory is compared")
	flag.IntVar(&n.originMiB, "origin-mib", 512, "how large the data of the slow origin is")
	only := flag.String("only", "", "run only the parts that match: single, small, abort, idle, leader, large, leak, pods, bound, cache-hit, cache-refresh, cache-bytes, cache-origin")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	met, err := run(ctx, n, *only)
	stop()
	if err != nil {
		log.Fatal(err)
	}
	if !met {
		os.Exit(1)
	}
}

func run(ctx context.Context, n sizes, only string) (met bool, err error) {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return false, fmt.Errorf("-only: %w", err)
	}
	fmt.Println("| Measure | Goal | Result | Met |\n|---|---|---|---|")
	met = true
	show := func(rows []row) {
		for _, r := range rows {
			fmt.Printf("| %s | %s | %s | %s |\n", r.measure, r.goal, r.result, map[bool]string{true: "yes", false: "NO"}[r.met])
			met = met && r.met
		}
	}
	if !strings.HasPrefix(only, "cache") {
		if err := measureController(ctx, n, wanted, show); err != nil {
			return false, err
		}
	}
	if err := measureCache(ctx, n, wanted, show); err != nil {
		return false, err
	}
	return met, nil
}

// part is some rows that -only can choose.
type part struct {
	name string
	run  func(context.Context) ([]row, error)
}

func chosen(wanted *regexp.Regexp, parts []part) []part {
	return slices.DeleteFunc(parts, func(p part) bool { return !wanted.MatchString(p.name) })
}

func runParts(ctx context.Context, parts []part, show func([]row)) error {
	for _, part := range parts {
		rows, err := part.run(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
		show(rows)
	}
	return nil
}

func measureController(ctx context.Context, n sizes, wanted *regexp.Regexp, show func([]row)) error {
	b, err := start(ctx, n, cluster.Options{InstantProvisioner: true})
	if err != nil {
		return err
	}
	defer b.stop()
	return runParts(ctx, chosen(wanted, []part{
		{"single", b.single},
		{"small", func(ctx context.Context) ([]row, error) { return b.burst(ctx, n.small, n.rounds) }},
		{"abort", b.abort},
		{"large", func(ctx context.Context) ([]row, error) { return b.burst(ctx, n.large, 1) }},
		{"leak", b.leak},
		{"idle", b.idle},
		{"leader", b.leader},
		// These two stop parts of the cluster, so they come last.
		{"pods", b.besidePods},
		{"bound", b.besideClaims},
	}), show)
}
