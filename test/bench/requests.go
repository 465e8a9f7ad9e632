package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"slices"
	"time"

	"github.com/volprime/volprime/test/cluster"
)

const (
	// auditLag lets the last Event be sent, and the last request reach the log.
	auditLag = time.Second
	idleFor  = 20 * time.Second
)

// tally counts the controller's requests, from the audit log.
type tally struct{ audit *cluster.AuditReader }

func (b *bench) tally() (tally, error) {
	time.Sleep(auditLag)
	audit := b.Audit()
	_, err := audit.Read()
	return tally{audit}, err
}

// requests returns those since the last call, but for watches and the lease.
func (t tally) requests() ([]cluster.Request, error) {
	time.Sleep(auditLag)
	requests, err := t.audit.Read()
	return slices.DeleteFunc(requests, func(r cluster.Request) bool {
		return r.User != controllerUser || r.Verb == "watch" || r.Resource == "leases"
	}), err
}

func (t tally) perClaim(measure string, claims int) (row, error) {
	requests, err := t.requests()
	var writes, conflicts, reads float64
	kinds := map[string]int{}
	for _, r := range requests {
		kinds[fmt.Sprint(r.Verb, " ", r.Resource, " ", r.Code)]++
		switch {
		case r.Code == http.StatusConflict:
			// The binder writes to a new claim too, and in a crowd does so late.
			conflicts++
		case r.Writes():
			writes++
		default:
			reads++
		}
	}
	log.Printf("requests for %d claims: %v", claims, kinds)
	writes, conflicts, reads = writes/float64(claims), conflicts/float64(claims), reads/float64(claims)
	return row{
		measure, "9 writes, 4 reads, under 1 conflict", fmt.Sprintf("%.1f writes, %.1f reads, %.1f conflicts", writes, reads, conflicts),
		writes < 9.05 && reads <= 4 && conflicts < 1,
	}, err
}

func (b *bench) idle(ctx context.Context) ([]row, error) {
	if err := populateMany(ctx, ours{b}, b.n.singles); err != nil {
		return nil, err
	}
	tally, err := b.tally()
	if err != nil {
		return nil, err
	}
	time.Sleep(idleFor)
	idle, err := tally.requests()
	if err != nil {
		return nil, err
	}
	if err := b.restart(ctx); err != nil {
		return nil, err
	}
	time.Sleep(idleFor)
	restart, err := tally.requests()
	log.Printf("requests while idle: %v; after a restart: %v", idle, restart)
	// A process must look at the cluster once. That is the same for any number of claims.
	startUp := len(restart)
	restart = slices.DeleteFunc(restart, func(r cluster.Request) bool {
		return !r.Writes() && (r.Resource == "" || r.Resource == "volumepopulators")
	})
	const goal = "none but watches and the lease"
	return []row{
		{fmt.Sprintf("Requests in %s of idling", idleFor), goal, fmt.Sprint(len(idle)), len(idle) == 0},
		{"Requests for finished claims after a restart", goal, fmt.Sprintf("%d, beside %d reads at start-up", len(restart), startUp-len(restart)), len(restart) == 0},
	}, err
}
