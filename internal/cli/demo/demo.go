// Package demo does one job twice on a broker of its own, with klease and with a consumer that is
// closed after each task, and prints what each way cost.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

const (
	topic      = "events"
	partitions = 4
	tasks      = 12
)

// Config is the demo's flags.
type Config struct {
	Input string // each line is a record's value; "" makes some up
	Out   string // where the segments stay; "" is a temporary folder
}

// A stage is what both ways share: the broker, the records, and the controller's plan.
type stage struct {
	out      *printer
	broker   *kfake.Cluster
	produced []*kgo.Record

	perTask      int64
	refusing     *kfake.FaultHandle
	refuseFrom   int // the first task whose commit is refused, counted from 1
	refuseBefore int
}

// An outcome is what one way of doing the job cost.
type outcome struct {
	tasks, rebalances int
	handOffs          []time.Duration
	audit
}

// Run runs the demo. It fails unless klease has stored every record exactly once.
func Run(ctx context.Context, cfg Config, w io.Writer) error {
	values, err := load(cfg.Input)
	if err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(cfg.Out, topic)); err == nil && cfg.Out != "" {
		return fmt.Errorf("%s already holds a topic %q, and each demo has a new broker; give another --out", cfg.Out, topic)
	}
	scratch, err := os.MkdirTemp("", "klease-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch) //nolint:errcheck // It is in the temporary folder.
	leasedStore, leasedErr := segment.OpenDir(cmp.Or(cfg.Out, scratch+"/klease"))
	plainStore, plainErr := segment.OpenDir(scratch + "/plain")
	if err := errors.Join(leasedErr, plainErr); err != nil {
		return err
	}

	s := &stage{out: &printer{w: w}}
	if s.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, topic),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": fmt.Sprint(2 * maxLineBytes)})); err != nil {
		return err
	}
	defer s.broker.Close()
	if s.produced, err = produce(ctx, s.broker.ListenAddrs(), values); err != nil {
		return err
	}
	s.plan()

	leased, err := s.play(ctx, "klease", leasedStore, s.withKlease)
	if err != nil {
		return err
	}
	plain, err := s.play(ctx, "plain", plainStore, s.withPlainConsumer)
	if err != nil {
		return err
	}
	s.compare(leased, plain)
	if !leased.exact(len(s.produced)) {
		return errors.New("the segments do not match what was produced")
	}
	s.out.printf("\nklease stored each of the %d records once, byte for byte.\n", len(s.produced))
	if cfg.Out != "" {
		s.out.printf("The segments are in %s.\n", cfg.Out)
	}
	return cmp.Or(s.showTyped(ctx, scratch), s.out.err)
}

// plan shares the records out over the tasks, and picks a stretch in the middle for the broker to refuse commits.
func (s *stage) plan() {
	total := len(s.produced)
	s.perTask = int64((total + tasks - 1) / tasks)
	count := (total + int(s.perTask) - 1) / int(s.perTask)
	s.refuseFrom = count/3 + 1
	s.refuseBefore = s.refuseFrom + max(1, count/4)
	s.out.printf("Produced %d records to %d partitions of a broker in this process.\n", total, partitions)
	s.out.printf("Each task takes up to %d. The broker refuses the commits of tasks %d to %d.\n", s.perTask, s.refuseFrom, s.refuseBefore-1)
}

// beginTask has the broker behave as planned for a task.
func (s *stage) beginTask(task int) {
	if s.refusing != nil {
		s.refusing.Remove()
		s.refusing = nil
	}
	if s.refuseFrom <= task && task < s.refuseBefore {
		s.refusing = s.broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownServerError, Count: -1})
	}
}

// play does the job one way, in a group of its own, and reads back what that stored.
func (s *stage) play(ctx context.Context, group string, store segment.Store, way func(context.Context, string, segment.Store) (outcome, error)) (outcome, error) {
	o, err := way(ctx, group, store)
	s.beginTask(0)
	if err != nil {
		return o, err
	}
	o.rebalances = int(s.broker.GroupInfo(group).Epoch)
	o.audit, err = check(ctx, store, parquet.Format{}, s.produced)
	return o, err
}

func (s *stage) compare(leased, plain outcome) {
	s.out.printf("\n")
	table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
	row := func(name string, cell func(outcome) string) {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", name, cell(leased), cell(plain))
	}
	count := func(name string, n func(outcome) int) {
		row(name, func(o outcome) string { return fmt.Sprint(n(o)) })
	}
	_, _ = fmt.Fprintf(table, "\tklease\tclosed after each task\n")
	count("tasks", func(o outcome) int { return o.tasks })
	count("rebalances, join and leave included", func(o outcome) int { return o.rebalances })
	count("rows read back", func(o outcome) int { return o.rows })
	count("duplicates", func(o outcome) int { return o.duplicates })
	count("missing or altered", func(o outcome) int { return o.missing + o.altered })
	row("hand-off, commit to next record (median)", outcome.medianHandOff)
	_ = table.Flush() // The printer keeps the error.
}

func (o outcome) medianHandOff() string {
	if len(o.handOffs) == 0 {
		return "-"
	}
	return slices.Sorted(slices.Values(o.handOffs))[len(o.handOffs)/2].Round(time.Microsecond).String()
}

// A printer keeps the first error, for the end.
type printer struct {
	w   io.Writer
	err error
}

func (p *printer) Write(b []byte) (int, error) {
	if p.err == nil {
		_, p.err = p.w.Write(b)
	}
	return len(b), nil
}

func (p *printer) printf(format string, args ...any) { _, _ = fmt.Fprintf(p, format, args...) }
