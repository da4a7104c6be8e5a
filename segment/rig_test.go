package segment_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	goleak.VerifyTestMain(m, // The AWS SDK keeps idle connections.
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"))
}

// A site is a topic and the folder that it is stored in.
type site struct {
	*kt.Topic
	t     *testing.T
	dir   string
	store segment.Store
}

func newSite(t *testing.T, topic *kt.Topic) *site {
	t.Helper()
	s := &site{Topic: topic, t: t, dir: t.TempDir()}
	var err error
	s.store, err = segment.OpenDir(s.dir)
	kt.Must(t, err)
	return s
}

// inAnotherGroup returns the site as a writer sees it that knows nothing of this group.
func (s *site) inAnotherGroup() *site {
	other := *s
	other.Topic = &kt.Topic{Key: s.Key}
	other.Key.Group += "-other"
	return &other
}

// builder fills in the site's store and Parquet, where cfg has neither them nor a Sink.
func (s *site) builder(p *pool.Pool, cfg segment.Config) *segment.Builder {
	s.t.Helper()
	if cfg.Store == nil && cfg.Sink == nil {
		cfg.Store = s.store
	}
	if cfg.Format == nil && cfg.Sink == nil {
		cfg.Format = parquet.Format{}
	}
	b, err := segment.NewBuilder(p, cfg)
	kt.Must(s.t, err)
	return b
}

func (s *site) run(b *segment.Builder, a segment.Assignment) (segment.Result, error) {
	a.Key = s.Key
	return b.Run(kt.Context(s.t), a)
}

func (s *site) mustRun(b *segment.Builder, a segment.Assignment) segment.Result {
	s.t.Helper()
	result, err := s.run(b, a)
	kt.Must(s.t, err)
	return result
}

// drain stores the rest of the topic from a new process, which then leaves the group.
func (s *site) drain(cfg segment.Config, consumer pool.ConsumerConfig) (segment.Result, error) {
	p := kt.NewProcessWith(s.t, pool.Config{}, consumer)
	defer func() { _ = p.Close(kt.Context(s.t)) }()
	return s.run(s.builder(p.Pool, cfg), segment.Assignment{StopAtEnd: true})
}

func (s *site) mustDrain(cfg segment.Config) segment.Result {
	s.t.Helper()
	result, err := s.drain(cfg, pool.ConsumerConfig{})
	kt.Must(s.t, err)
	return result
}

type ended struct {
	segment.Result
	err error
}

// start runs an assignment on another goroutine. wait returns its result.
func (s *site) start(b *segment.Builder, a segment.Assignment) (wait func() ended) {
	ctx, result := kt.Context(s.t), make(chan ended, 1)
	a.Key = s.Key
	go func() {
		r, err := b.Run(ctx, a)
		result <- ended{r, err}
	}()
	return func() ended { return <-result }
}

// path is that of a segment of partition 0.
func (s *site) path(start int64) string {
	return filepath.Join(s.dir, layout.Place{Topic: s.Key.Topic, Start: start, Extension: ".parquet"}.Name())
}

// read returns a partition's segments and records, and fails if they do not form a chain.
func (s *site) read(format segment.Format, partition int32) (infos []segment.Info, all []*kgo.Record) {
	s.t.Helper()
	ctx := kt.Context(s.t)
	for name, err := range s.store.List(ctx, layout.ChainPrefix(s.Key.Topic, partition), "") {
		kt.Must(s.t, err)
		f, err := s.store.Open(ctx, name)
		kt.Must(s.t, err)
		info, records, err := format.Read(ctx, f)
		kt.Must(s.t, err)
		if len(infos) > 0 {
			kt.Equal(s.t, "the start of "+name, info.Start, infos[len(infos)-1].End)
		}
		before := len(all)
		for r, err := range records {
			kt.Must(s.t, err)
			all = append(all, r)
		}
		kt.Equal(s.t, "the rows of "+name, int64(len(all)-before), info.Rows)
		kt.Must(s.t, f.Close())
		infos = append(infos, info)
	}
	return infos, all
}

// chain describes a partition's segments, as "start-end:rows" with any skipped ranges.
func (s *site) chain(partition int32) string {
	s.t.Helper()
	infos, _ := s.read(parquet.Format{}, partition)
	var words []string
	for _, i := range infos {
		word := fmt.Sprintf("%d-%d:%d", i.Start, i.End, i.Rows)
		for _, r := range i.Skipped {
			word += fmt.Sprintf("(skipped %d-%d)", r.Start, r.End)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// storedOnce fails unless each partition holds exactly the first n records that were produced to it.
func (s *site) storedOnce(n int, partitions ...int32) {
	s.t.Helper()
	for _, p := range partitions {
		_, records := s.read(parquet.Format{}, p)
		kt.Equal(s.t, "records", len(records), n)
		for i, r := range records {
			kt.Equal(s.t, "the value", string(r.Value), kt.Value(p, i))
		}
	}
}

// A hookedStore lets a test stand around the creation of each segment.
type hookedStore struct {
	segment.Store
	around func(ctx context.Context, name string, create func() error) error
}

func (h *hookedStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	// What has set out lands, even if its writer gives up.
	create := func() error { return h.Store.Create(context.WithoutCancel(ctx), name, write) }
	if _, isSegment := layout.Parse(name); !isSegment || h.around == nil {
		return create()
	}
	return h.around(ctx, name, create)
}

// gated returns a store whose segments wait for open. arrived gets a word from each that does.
func gated(store segment.Store) (gate *hookedStore, arrived <-chan string, open func()) {
	names, opened := make(chan string, 1000), make(chan struct{})
	return &hookedStore{Store: store, around: func(_ context.Context, name string, create func() error) error {
		select {
		case names <- name:
		default:
		}
		<-opened
		return create()
	}}, names, func() { close(opened) }
}
