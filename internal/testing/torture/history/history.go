// Package history is the one file to which every process of a run appends what it does and sees.
//
// An event is one write to a file opened for appending. So it survives kill -9, and the file's
// order is the order in which things happened, with no clocks to compare.
package history

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

// The groups that read the topic.
const (
	Builders = "builders"
	Leases   = "leases"
	Retries  = "retries"
)

// A Kind says what happened, and so which fields of an Event are set.
type Kind string

// An event that grants something is written after the fact, and one that gives something up before it.
const (
	Born       Kind = "born"        // a worker has started
	TurnBegins Kind = "turn-begins" // Partition is about to be acquired
	Acquired   Kind = "acquired"    // ID is the lease; Partition, if it is chosen
	Releasing  Kind = "releasing"   // the fields are as for Acquired
	Claimed    Kind = "claimed"     // ID is the claim; Partition, Start
	Polled     Kind = "polled"      // ID is the claim; Start, Next, Rows, Digest, Skipped, and under compaction Offsets
	Revoking   Kind = "revoking"    // ID is the claim; Start, Next and Rows are its last batch's
	Marking    Kind = "marking"     // ID is the claim; Start, Next
	Failed     Kind = "failed"      // Text is an error that a fault may explain

	Creating Kind = "creating" // Text is a name in the store
	Created  Kind = "created"  // Text is a name that the store says this call has made
	Deleting Kind = "deleting" // Text is a name that its writer is about to take back
	Stored   Kind = "stored"   // Text is a name that the store has shown to exist, other than by creating it

	// In a run with a table, those that create and show are about its segments: Partition, Start, Next, and Text names them.
	Versioned Kind = "versioned" // Text is a file of the table's metadata that the store says this call has made

	Handled Kind = "handled" // by the handler of package retry; Partition, Start is the offset, Digest
	Refused Kind = "refused" // as Handled, but the handler returned an error; Text is Permanent for a permanent one

	Asked    Kind = "asked"    // ID is an assignment that klease worker has confirmed that it received
	Answered Kind = "answered" // ID is the assignment
	Reported Kind = "reported" // Text is a segment in a result; Start, Next, Rows
	Stopped  Kind = "stopped"  // a process has exited with 0

	Pruning  Kind = "pruning"  // klease prune is about to start
	Vanished Kind = "vanished" // Text is a name that was in the store before it, and not after
	Pruned   Kind = "pruned"   // follows the Vanished events; Text is Whole if klease prune exited with 0

	Assigned Kind = "assigned" // by the controller; Partition, Start, Next
	Finished Kind = "finished" // Partition, Start and Until are the range; Next is the chain's end, and Listed that of the result's segments

	CommitSent     Kind = "commit-sent"     // ID is the request; Group, Partition, Next, Late
	CommitAccepted Kind = "commit-accepted" // as CommitSent, once the broker has accepted it
	Shown          Kind = "shown"           // Group, Partition; Next is the commit, as the broker has told a worker
	Observed       Kind = "observed"        // Group, Partition; Next is the commit, as the broker told the harness
	MendDue        Kind = "mend-due"        // as Observed, once the sender of a late commit has had its time to restore the offset
	LogStart       Kind = "log-start"       // Partition; Start is where the harness is about to have its log start

	Began  Kind = "began" // the faults begin
	Fault  Kind = "fault" // Text is its name
	Noted  Kind = "noted" // Text is something else that the report counts
	Down   Kind = "down"  // a broker, or if Text says so MinIO or the catalog; until it is Up, nothing has to move
	Up     Kind = "up"
	Healed Kind = "healed" // the faults are over

	Broke Kind = "broke" // Text is a crash, a hang or an error that no fault explains
)

// Words in an Event's Text.
const (
	Permanent = "permanent"
	Whole     = "whole"
	Kill      = "kill -9"
	Freeze    = "freeze"
	MinIO     = "MinIO"
	Catalog   = "catalog"
)

// An Event is a line of the history.
type Event struct {
	Kind      Kind      `json:"kind"`
	At        time.Time `json:"at"`
	Worker    int       `json:"worker,omitempty"` // from 1; a worker keeps its number and its journal across restarts
	Life      int       `json:"life,omitempty"`   // which of the worker's processes
	ID        int64     `json:"id,omitempty"`
	Group     string    `json:"group,omitempty"`
	Partition int32     `json:"partition,omitempty"`
	Start     int64     `json:"start,omitempty"`
	Next      int64     `json:"next,omitempty"`
	Until     int64     `json:"until,omitempty"`
	Listed    int64     `json:"listed,omitempty"`
	Rows      int       `json:"rows,omitempty"`
	Skipped   int64     `json:"skipped,omitempty"`
	Offsets   []int64   `json:"offsets,omitzero"`
	Late      bool      `json:"late,omitempty"`   // the proxy held the request back
	Reused    bool      `json:"reused,omitempty"` // the lease got a consumer that was already open
	Digest    Digest    `json:"digest,omitempty"`
	Text      string    `json:"text,omitempty"`
}

// A Log appends to a history. It is safe for concurrent use.
type Log struct {
	file         *os.File
	worker, life int
}

// Open opens the history at path. A worker's events are stamped with its number and life; others pass zeros.
func Open(path string, worker, life int) (*Log, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return &Log{file, worker, life}, err
}

// Add panics if it cannot write, since a run with a hole in its history proves nothing.
func (l *Log) Add(e Event) {
	e.At = time.Now()
	if l.worker != 0 {
		e.Worker, e.Life = l.worker, l.life
	}
	line, err := json.Marshal(e)
	if err == nil {
		// The newline comes first, so that a write torn by a kill cannot spoil the next.
		_, err = l.file.Write(append([]byte{'\n'}, line...))
	}
	if err != nil {
		panic(fmt.Errorf("writing the history: %w", err))
	}
}

// Close closes the file.
func (l *Log) Close() error { return l.file.Close() }

// Read returns the events in order. Up to kills lines may be torn: their writers died before acting on them.
func Read(r io.Reader, kills int) (events []Event, err error) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 1<<20)
	for n := 1; lines.Scan(); n++ {
		if len(lines.Bytes()) == 0 {
			continue
		}
		var e Event
		if err := json.Unmarshal(lines.Bytes(), &e); err == nil {
			events = append(events, e)
		} else if kills--; kills < 0 {
			return nil, fmt.Errorf("line %d of the history: %w", n, err)
		}
	}
	return events, lines.Err()
}
