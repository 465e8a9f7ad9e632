package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// work times one subject.
type work func(ctx context.Context, s subject) (time.Duration, error)

func timed(call func() error) (time.Duration, error) {
	began := time.Now()
	err := call()
	return time.Since(began), err
}

// compare gives the floor and the controller the same work in turn, and reports the ratio of their medians.
func (b *bench) compare(ctx context.Context, measure string, goal float64, rounds int, do work) (row, error) {
	var times [2][]time.Duration
	for range rounds {
		for i, s := range []subject{floor{b}, ours{b}} {
			took, err := do(ctx, s)
			if err != nil {
				return row{}, err
			}
			times[i] = append(times[i], took)
		}
	}
	median := func(i int) time.Duration { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
	ratio := median(1).Seconds() / median(0).Seconds()
	return row{
		measure: measure, goal: fmt.Sprintf("%g times the floor", goal), met: ratio <= goal,
		result: fmt.Sprintf("%.2f (%s against %s)", ratio, median(1).Round(time.Millisecond), median(0).Round(time.Millisecond)),
	}, nil
}

func (b *bench) single(ctx context.Context) ([]row, error) {
	tally, err := b.tally()
	if err != nil {
		return nil, err
	}
	speed, err := b.compare(ctx, "One claim, created to tidy, median", 2, b.n.singles, func(ctx context.Context, s subject) (time.Duration, error) {
		return timed(func() error { return s.populate(ctx) })
	})
	if err != nil {
		return nil, err
	}
	requests, err := tally.perClaim("Requests for a plain claim", b.n.singles)
	return []row{speed, requests}, err
}

func (b *bench) burst(ctx context.Context, n, rounds int) ([]row, error) {
	tally, err := b.tally()
	if err != nil {
		return nil, err
	}
	speed, err := b.compare(ctx, fmt.Sprintf("A burst of %d", n), 1.5, rounds, func(ctx context.Context, s subject) (time.Duration, error) {
		// Each starts on a cluster that holds no claims, which the binder would go through every 15 s.
		if err := b.clear(ctx); err != nil {
			return 0, err
		}
		return timed(func() error { return populateMany(ctx, s, n) })
	})
	if err != nil {
		return nil, err
	}
	requests, err := tally.perClaim(fmt.Sprintf("Requests for each claim in a burst of %d", n), n*rounds)
	return []row{speed, requests}, err
}

func populateMany(ctx context.Context, s subject, n int) error {
	return together(ctx, n, func(ctx context.Context, _ int) error { return s.populate(ctx) })
}

// clear deletes the finished claims, and waits for their volumes to go.
func (b *bench) clear(ctx context.Context) error {
	claims, err := b.bare.CoreV1().PersistentVolumeClaims(quick).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	took, err := timed(func() error {
		return together(ctx, len(claims.Items), func(ctx context.Context, i int) error {
			if err := b.deleteClaim(ctx, quick, claims.Items[i].Name); err != nil {
				return err
			}
			return b.view.volumes.gone(ctx, claims.Items[i].Spec.VolumeName)
		})
	})
	log.Printf("cleared %d claims in %s", len(claims.Items), took.Round(time.Second))
	return err
}

func (b *bench) abort(ctx context.Context) ([]row, error) {
	aborts := func(n int) work {
		return func(ctx context.Context, s subject) (time.Duration, error) {
			running := make([]population, n)
			if err := together(ctx, n, func(ctx context.Context, i int) (err error) {
				running[i], err = s.begin(ctx, held, corev1.PodRunning)
				return err
			}); err != nil {
				return 0, err
			}
			return timed(func() error {
				return together(ctx, n, func(ctx context.Context, i int) error { return s.abort(ctx, running[i]) })
			})
		}
	}
	if err := b.clear(ctx); err != nil {
		return nil, err
	}
	one, err := b.compare(ctx, "One abort, median", 2, b.n.singles, aborts(1))
	if err != nil {
		return nil, err
	}
	many, err := b.compare(ctx, fmt.Sprintf("%d aborts at once", b.n.aborts), 2, b.n.rounds, aborts(b.n.aborts))
	return []row{one, many}, err
}
