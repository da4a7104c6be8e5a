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

// The two groups that read the topic.
const (
	Builders = "builders"
	Leases   = "leases"
)

// A Kind says what happened, and so which fields of an Event are set.
type Kind string

// An event that grants something is written after the fact, and one that gives something up before it.
const (
	Acquired  Kind = "acquired"  // ID is the lease
	Releasing Kind = "releasing" // ID is the lease
	Claimed   Kind = "claimed"   // ID is the claim; Partition, Start
	Polled    Kind = "polled"    // ID is the claim; Start, Next, Rows, Digest
	Marking   Kind = "marking"   // ID is the claim; Start, Next
	Stored    Kind = "stored"    // Text is a name that the store has vouched for
	Failed    Kind = "failed"    // Text is an error that a fault may explain

	CommitSent     Kind = "commit-sent"     // ID is the request; Group, Partition, Next
	CommitAccepted Kind = "commit-accepted" // the same, once the broker has said yes

	Began      Kind = "began"       // the faults begin
	Fault      Kind = "fault"       // Text is its name
	BrokerDown Kind = "broker-down" // until BrokerUp, nothing has to move
	BrokerUp   Kind = "broker-up"
	Healed     Kind = "healed" // the faults are over

	Broke Kind = "broke" // Text is a crash, a hang or an error that no fault explains
)

// An Event is a line of the history.
type Event struct {
	Kind      Kind      `json:"kind"`
	At        time.Time `json:"at"`
	Worker    int       `json:"worker,omitempty"` // from 1; it keeps its journal from life to life
	Life      int       `json:"life,omitempty"`   // which of the worker's processes
	ID        int64     `json:"id,omitempty"`
	Group     string    `json:"group,omitempty"`
	Partition int32     `json:"partition,omitempty"`
	Start     int64     `json:"start,omitempty"`
	Next      int64     `json:"next,omitempty"`
	Rows      int       `json:"rows,omitempty"`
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
