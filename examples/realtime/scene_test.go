package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

// keys are few, so that a record that is counted wrongly soon shows in an answer.
var keys = []string{"alice", "bob", ""}

// A scene is a topic, a folder, and the test's own account of what was produced.
type scene struct {
	*testing.T
	topic    *kt.Topic
	producer *kgo.Client
	dir      string
	store    segment.Store // never fails

	mu       sync.Mutex
	produced [][]string // the keys, by partition and offset
}

func newScene(t *testing.T, partitions int) *scene {
	s := &scene{T: t, topic: kt.Start(t).NewTopic(partitions), dir: t.TempDir(), produced: make([][]string, partitions)}
	s.producer = s.topic.Client(kgo.DefaultProduceTopic(s.topic.Key.Topic))
	var err error
	s.store, err = segment.OpenDir(s.dir)
	kt.Must(t, err)
	return s
}

// produce is for one goroutine at a time. It notes the keys first, since an answer may count them before it returns.
func (s *scene) produce(partition int32, keys ...string) {
	var records []*kgo.Record
	for _, key := range keys {
		records = append(records, &kgo.Record{Partition: partition, Key: []byte(key)})
	}
	s.mu.Lock()
	s.produced[partition] = append(s.produced[partition], keys...)
	end := int64(len(s.produced[partition]))
	s.mu.Unlock()
	err := s.producer.ProduceSync(s.Context(), records...).FirstErr()
	if last := records[len(records)-1].Offset; err != nil || last != end-1 {
		s.Errorf("produced up to offset %d, want %d: %v", last, end-1, err)
	}
}

// want counts a key among a partition's first n records, or among all if there are fewer.
func (s *scene) want(partition int32, key string, n int64) (want answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	want.Next = min(n, int64(len(s.produced[partition])))
	for _, k := range s.produced[partition][:want.Next] {
		if k == key {
			want.Count++
		}
	}
	return want
}

// ask fails the test if an answer differs from the account. A refusal is an error with the server's words.
func (s *scene) ask(url, key string) (answers map[int32]answer, _ error) {
	status, body := s.get(url + "?key=" + key)
	if status == http.StatusServiceUnavailable {
		return nil, errors.New(body)
	}
	if err := json.Unmarshal([]byte(body), &answers); err != nil || status != http.StatusOK || len(answers) == 0 {
		s.Errorf("status %d, %q: %v", status, body, err)
	}
	for partition, got := range answers {
		if want := s.want(partition, key, got.Next); got != want {
			s.Errorf("key %q of partition %d: got %+v, want %+v", key, partition, got, want)
		}
	}
	return answers, nil
}

func (s *scene) get(url string) (status int, body string) {
	response, err := (&http.Client{Timeout: kt.Patience}).Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// await is kt.Await, but ends the test once an answer was wrong.
func (s *scene) await(check func() error) {
	s.Helper()
	kt.Await(s, func() error {
		err := check()
		if s.Failed() {
			s.FailNow()
		}
		return err
	})
}

// awaitAll returns when the servers, between them, count every record once.
func (s *scene) awaitAll(urls ...string) {
	s.Helper()
	for _, key := range keys {
		s.await(func() error {
			owners := map[int32]int{}
			for _, url := range urls {
				answers, err := s.ask(url, key)
				if err != nil {
					return err
				}
				for partition, got := range answers {
					if owners[partition]++; got != s.want(partition, key, 1<<62) || owners[partition] > 1 {
						return fmt.Errorf("partition %d has %d owners, and is at %+v", partition, owners[partition], got)
					}
				}
			}
			return kt.Want("partitions", len(owners), len(s.produced))
		})
	}
}

func (s *scene) awaitRefusal(url, words string) {
	s.Helper()
	s.await(func() error {
		answers, err := s.ask(url, keys[0])
		if err == nil {
			s.Fatalf("got %v, want a refusal", answers)
		}
		if !strings.Contains(err.Error(), words) {
			return err
		}
		return nil
	})
}

// files returns a partition's segments from the one that holds an offset.
func (s *scene) files(partition int32, from int64) (infos []segment.Info) {
	for info, err := range segment.Segments(s.Context(), s.store, parquet.Format{}, s.topic.Key.Topic, partition, from) {
		if err != nil {
			s.Error(err)
		}
		infos = append(infos, info)
	}
	return infos
}

// newPool runs on real time, unlike kafkatest's, so that segments come of age and graces end.
func (s *scene) newPool(consumer pool.ConsumerConfig) *pool.Pool {
	consumer.Options = []kgo.Opt{kgo.HeartbeatInterval(50 * time.Millisecond)}
	p, err := pool.New(pool.Config{
		Logger:   slog.New(slog.DiscardHandler),
		Consumer: func(context.Context, pool.Key) (pool.ConsumerConfig, error) { return consumer, nil },
	})
	kt.Must(s, err)
	s.Cleanup(func() { _ = p.Close(context.Background()) })
	return p
}

// storeAll publishes what the topic has, as an earlier run would have.
func (s *scene) storeAll(maxRows int64) {
	builder, err := segment.NewBuilder(s.newPool(pool.ConsumerConfig{SkipGaps: true}), segment.Config{Store: s.store, Format: parquet.Format{}, MaxRows: maxRows})
	kt.Must(s, err)
	key := s.topic.Key
	key.Group = ""
	_, err = builder.Run(kt.Context(s), segment.Assignment{Key: key, AllPartitions: true, StopAtEnd: true})
	kt.Must(s, err)
}

// A member is a server in the group, with a pool of its own.
type member struct {
	*server
	task *segment.Task
	url  string
}

func (s *scene) join(cfg segment.Config) *member {
	cfg.Format = parquet.Format{}
	server, err := newServer(s.newPool(pool.ConsumerConfig{}), s.topic.Key, cfg)
	kt.Must(s, err)
	web := httptest.NewServer(server)
	m := &member{server, server.start(context.Background()), web.URL}
	s.Cleanup(func() {
		web.Close()
		m.task.Abort()
		if _, err := m.task.Wait(); err != nil && !isPlanted(err) {
			s.Error(err)
		}
	})
	return m
}

// The calls of a faultyStore that can fail.
const (
	beforeCreate = "a write that fails before the file lands"
	afterCreate  = "a write that fails after the file has landed"
	onOpen       = "an open that fails"
	onRead       = "a read that fails"
	onList       = "a listing that fails"
)

// A faultyStore is a real folder, whose calls about segments fail when fails says so.
type faultyStore struct {
	segment.Store
	fails func(call string) bool
}

const planted = "the test has planted "

func isPlanted(err error) bool { return err != nil && strings.Contains(err.Error(), planted) }

func (f faultyStore) fault(call, name string) error {
	if (call == onList || filepath.Ext(name) == ".parquet") && f.fails(call) {
		return errors.New(planted + call)
	}
	return nil
}

func (f faultyStore) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	if err := f.fault(beforeCreate, name); err != nil {
		return err
	}
	if err := f.Store.Create(ctx, name, write); err != nil {
		return err
	}
	return f.fault(afterCreate, name)
}

func (f faultyStore) Open(ctx context.Context, name string) (segment.File, error) {
	if err := f.fault(onOpen, name); err != nil {
		return nil, err
	}
	file, err := f.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return faultyFile{file, func() error { return f.fault(onRead, name) }}, nil
}

// List can fail at any name, so that some listings are cut short.
func (f faultyStore) List(ctx context.Context, prefix, after string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for name, err := range f.Store.List(ctx, prefix, after) {
			if err == nil {
				err = f.fault(onList, name)
			}
			if !yield(name, err) || err != nil {
				return
			}
		}
	}
}

type faultyFile struct {
	segment.File
	fault func() error
}

func (f faultyFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.fault(); err != nil {
		return 0, err
	}
	return f.File.ReadAt(p, offset)
}

// switchable returns a store whose every call fails while broken is set, and that counts those calls.
func (s *scene) switchable() (_ segment.Store, broken *atomic.Bool, calls *atomic.Int64) {
	broken, calls = new(atomic.Bool), new(atomic.Int64)
	return faultyStore{s.store, func(string) bool { calls.Add(1); return broken.Load() }}, broken, calls
}
