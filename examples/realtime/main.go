// Command realtime stores a topic as Parquet, and counts its records by key, also those that are in no file yet.
//
//	go run ./examples/realtime localhost:9092
//	curl 'localhost:8080/count?key=alice'
//	{"0":{"count":41,"next":1200},"1":{"count":0,"next":987}}
//
// For each partition, count is how many records below the offset next have that key. A null key counts as the
// empty one. Records that retention deleted before the partition was first read are not counted.
//
// Servers of one group share the folder and the partitions. Each answers for all the partitions that it owns and leaves
// the others out, so an answer has no total. For that, ask every server and take each partition once.
// A server that owns none, or cannot count one of its own, answers 503 and says why.
//
// The counts are kept in memory, so a server reads a partition's files once, at the first query that needs them.
// It cannot count a partition whose files were pruned before that.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/parquet"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the `address` to answer at")
	dir := flag.String("dir", "realtime-data", "the `folder` for the segments")
	topic := flag.String("topic", "events", "the topic to count")
	group := flag.String("group", "realtime", "the consumer group")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: realtime [flags] BROKERS")
	}
	if err := run(*listen, *dir, pool.Key{Cluster: flag.Arg(0), Topic: *topic, Group: *group}); err != nil {
		log.Fatal(err)
	}
}

func run(listen, dir string, key pool.Key) (err error) {
	ctx := context.Background()
	signalled, restoreSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	store, err := segment.OpenDir(dir)
	if err != nil {
		return err
	}
	p, err := pool.New(pool.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.Close(ctx)) }()
	s, err := newServer(p, key, segment.Config{Store: store, Format: parquet.Format{}})
	if err != nil {
		return err
	}

	task := s.start(ctx)
	routes := http.NewServeMux()
	routes.Handle("GET /count", s)
	web := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	log.Printf("answering at http://%s/count", listener.Addr())
	select {
	case <-signalled.Done():
	case <-task.Done():
	case err = <-failed:
	}

	// Finish the queries, and then publish the open rows. Giving up loses nothing, since the next owner reads them again.
	patience, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	context.AfterFunc(patience, task.Abort)
	err = errors.Join(err, web.Shutdown(patience))
	task.Stop()
	_, taskErr := task.Wait()
	return errors.Join(err, taskErr)
}

// A server builds one topic's segments, and answers queries about it.
type server struct {
	pool    *pool.Pool // has no other consumer
	key     pool.Key
	cfg     segment.Config
	builder *segment.Builder

	mu         sync.Mutex
	partitions map[int32]*partition // all that it has ever owned, so that one that comes back is not read anew
}

func newServer(p *pool.Pool, key pool.Key, cfg segment.Config) (s *server, err error) {
	s = &server{pool: p, key: key, cfg: cfg, partitions: map[int32]*partition{}}
	cfg.Watch = func(_ segment.Source, id int32, start int64) segment.Watcher {
		watcher := s.partition(id)
		watcher.begin(start)
		return watcher
	}
	s.builder, err = segment.NewBuilder(p, cfg)
	return s, err
}

// start begins an assignment with no end. Without OnSegment, its result would keep a list of every segment.
func (s *server) start(ctx context.Context) *segment.Task {
	return s.builder.Start(ctx, segment.Assignment{Key: s.key, OnSegment: func(segment.Info) {}})
}

func (s *server) partition(id int32) *partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.partitions[id] == nil {
		s.partitions[id] = &partition{store: s.cfg.Store, format: s.cfg.Format, topic: s.key.Topic, id: id, stored: map[string]int64{}}
	}
	return s.partitions[id]
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	keys := r.URL.Query()["key"]
	if len(keys) != 1 {
		http.Error(w, "give one key, as in /count?key=alice", http.StatusBadRequest)
		return
	}
	// A client that hangs up must not cut the reading of a file short, or impatient ones would never get past it.
	answers, err := s.count(context.WithoutCancel(r.Context()), keys[0])
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answers) // It fails only if the client has gone.
}

// count asks the pool which partitions are ours. Going by the watchers would silently leave
// out a partition that has none yet, as when the store fails to say where its files end.
func (s *server) count(ctx context.Context, key string) (_ map[int32]answer, err error) {
	answers := map[int32]answer{}
	for _, consumer := range s.pool.Stats().Consumers {
		for _, owned := range consumer.Partitions {
			if answers[owned.Partition], err = s.partition(owned.Partition).count(ctx, key); err != nil {
				return nil, fmt.Errorf("cannot count partition %d: %w", owned.Partition, err)
			}
		}
	}
	if len(answers) == 0 {
		return nil, errors.New("this server owns no partition")
	}
	return answers, nil
}
