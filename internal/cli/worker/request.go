package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/klease-io/klease/internal/cli/duration"
	"github.com/klease-io/klease/segment"
)

// A request is one line: an assignment, an eviction, or an order for an assignment.
type request struct {
	assignment
	verbs
	Evict *target `json:"evict"`
}

// A target is a topic and a group on the worker's one cluster, and maybe some of the topic's partitions.
type target struct {
	Topic      string     `json:"topic"`
	Group      string     `json:"group"`
	Partitions partitions `json:"partitions,omitzero"`
}

type assignment struct {
	ID string `json:"id"`
	target
	From        from      `json:"from"`
	Until       until     `json:"until"` // also of a stop_at
	MaxRecords  int64     `json:"max_records"`
	MaxDuration timeLimit `json:"max_duration"`
	StopAtEnd   bool      `json:"stop_at_end"`
}

// verbs each name an assignment by its ID. An answer repeats them.
type verbs struct {
	Stop    *string `json:"stop,omitempty"`
	Abort   *string `json:"abort,omitempty"`
	Status  *string `json:"status,omitempty"`
	Pause   *string `json:"pause,omitempty"`
	Unpause *string `json:"unpause,omitempty"`
	StopAt  *string `json:"stop_at,omitempty"`
	Ack     bool    `json:"ack,omitempty"`
}

// subjects returns the IDs that the verbs name. A good line has at most one.
func (v verbs) subjects() (ids []string) {
	for _, id := range []*string{v.Stop, v.Abort, v.Status, v.Pause, v.Unpause, v.StopAt} {
		if id != nil {
			ids = append(ids, *id)
		}
	}
	return ids
}

// ending returns how a stop or an abort ends its assignment, and "" for any other line.
func (v verbs) ending() segment.Reason {
	switch {
	case v.Stop != nil:
		return segment.EndedStop
	case v.Abort != nil:
		return segment.EndedAbort
	}
	return ""
}

func (r request) check() error {
	rest := r.assignment
	if r.StopAt != nil {
		rest.Until = nil
	}
	kinds := len(r.subjects())
	for _, is := range []bool{r.Evict != nil, !reflect.ValueOf(rest).IsZero()} {
		if is {
			kinds++
		}
	}
	switch {
	case kinds > 1 && r.verbs == verbs{Stop: r.Stop}:
		return errors.New(`a line is an assignment, a "stop" or an "evict", and only one of them`)
	case kinds > 1:
		return errors.New(`a line is an assignment, a "status", a "pause", an "unpause", a "stop_at" with "until", a "stop", an "abort" or an "evict", and only one of them`)
	case r.Ack && r.ending() == "" && r.Evict == nil:
		return errors.New(`"ack" is for "stop", "abort" and "evict"; every other line is answered anyway`)
	case r.StopAt != nil && len(r.Until) == 0:
		return errors.New(`a "stop_at" needs an "until", such as {"0":150}`)
	case r.Evict != nil || len(r.subjects()) > 0:
		return nil
	case r.ID == "":
		return errors.New(`an assignment needs an "id"`)
	case r.MaxRecords < 0:
		return fmt.Errorf(`"max_records" %d is negative`, r.MaxRecords)
	}
	return nil
}

type timeLimit time.Duration

func (d *timeLimit) UnmarshalJSON(data []byte) error {
	var text string
	err := json.Unmarshal(data, &text)
	if err == nil && text == "" {
		return nil
	}
	parsed, parseErr := duration.Parse(text)
	if err != nil || parseErr != nil || parsed < 0 {
		return fmt.Errorf(`"max_duration" is %.40s, and must be a string with a unit, such as "10m", "90s" or "1d"`, data)
	}
	*d = timeLimit(parsed)
	return nil
}

// partitions are nil where the group chooses. These types refuse a null inside them, which encoding/json would take for 0.
type partitions []int32

func (p *partitions) UnmarshalJSON(data []byte) error {
	var list []*int32
	if json.Unmarshal(data, &list) != nil || slices.Contains(list, nil) || list != nil && len(list) == 0 {
		return fmt.Errorf(`"partitions" is %.40s, and must be a list of one or more whole numbers, such as [0,1]`, data)
	}
	*p = nil
	for _, id := range list {
		if *id < 0 {
			return fmt.Errorf(`"partitions" has the negative partition %d`, *id)
		}
		*p = append(*p, *id)
	}
	return nil
}

// overlap reports whether two lines for one topic and group may be about the same partition.
func (p partitions) overlap(other partitions) bool {
	if p == nil || other == nil {
		return true
	}
	return slices.ContainsFunc(p, func(id int32) bool { return slices.Contains(other, id) })
}

type (
	from  map[int32]int64
	until map[int32]int64
)

func (f *from) UnmarshalJSON(data []byte) (err error) {
	*f, err = parseOffsets("from", data)
	return err
}

func (u *until) UnmarshalJSON(data []byte) (err error) {
	*u, err = parseOffsets("until", data)
	return err
}

func parseOffsets(field string, data []byte) (offsets map[int32]int64, err error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(data, &object) != nil {
		return nil, fmt.Errorf(`%q is %.40s, and must give an offset for each partition, such as {"0":100}`, field, data)
	}
	if len(object) > 0 {
		offsets = map[int32]int64{}
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		partition, err := strconv.ParseInt(name, 10, 32)
		if err != nil || strconv.FormatInt(partition, 10) != name {
			return nil, fmt.Errorf(`%q names the partition %.40q, which must be a plain number, such as "0"`, field, name)
		}
		if offsets[int32(partition)], err = strconv.ParseInt(string(object[name]), 10, 64); err != nil {
			return nil, fmt.Errorf("%q has %.40s for partition %s, which must be a whole number with no decimal point", field, object[name], name)
		}
	}
	return offsets, nil
}
