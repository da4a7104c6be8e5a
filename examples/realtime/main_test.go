package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
)

// The test's own binary serves as the program, so that it can be sent a signal.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVER") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestSIGTERMPublishesTheOpenRowsAndTheNextRunCountsThem(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no SIGTERM")
	}
	s := newScene(t, 1)
	for run := range 2 {
		s.produce(0, "alice", "bob", "alice")
		key, log := s.topic.Key, new(kt.Log)
		cmd := exec.CommandContext(kt.Context(t), os.Args[0], "-listen", "127.0.0.1:0", "-dir", s.dir, "-topic", key.Topic, "-group", key.Group, key.Cluster)
		cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_SERVER=1"), log
		kt.Must(t, cmd.Start())
		log.Await(t, "/count")
		s.awaitAll(regexp.MustCompile(`http://\S+/count`).FindString(log.String()))
		kt.Equal(t, "files while it runs", len(s.files(0, 0)), run)

		kt.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v\n%s", err, log)
		}
		kt.Equal(t, "files once it has stopped", len(s.files(0, 0)), run+1)
		kt.Equal(t, "members", len(s.topic.Members()), 0)
	}
}

func TestAServerThatHasCaughtUpReadsNoFileForAQuery(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1)
	s.produce(0, slices.Repeat(keys, 4)...)
	s.storeAll(5)
	store, _, calls := s.switchable()
	m := s.join(segment.Config{Store: store, MaxRows: 4})
	s.awaitAll(m.url)

	s.produce(0, slices.Repeat(keys, 3)...)
	s.await(func() error { return kt.Want("stored", m.task.Progress()[0].Stored, 20) })
	before := calls.Load()
	s.awaitAll(m.url)
	kt.Equal(t, "calls to the store", calls.Load()-before, 0)
}

func TestAFailingStoreIsAnErrorUntilItMends(t *testing.T) {
	t.Parallel()
	s := newScene(t, 2)
	s.produce(0, keys...)
	s.storeAll(2)
	store, broken, _ := s.switchable()

	// Partition 1 has no file that could fail, and must not be answered for alone.
	broken.Store(true)
	m := s.join(segment.Config{Store: store})
	s.await(func() error { return kt.Want("trouble", m.task.Trouble() != nil, true) })
	s.awaitRefusal(m.url, "partition 0: it is not being read")

	broken.Store(false)
	s.produce(0, keys...)
	s.await(func() error { return kt.Want("read", m.task.Progress()[0].Read, 6) })
	broken.Store(true)
	s.awaitRefusal(m.url, planted)

	broken.Store(false)
	s.awaitAll(m.url)
}

func TestPrunedFilesAreAnErrorAndNoShortCount(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1)
	s.produce(0, slices.Repeat(keys, 4)...)
	s.storeAll(5)
	kt.Must(t, os.Remove(filepath.Join(s.dir, s.files(0, 0)[0].Name)))
	s.awaitRefusal(s.join(segment.Config{Store: s.store}).url, "from offset 0 on were pruned")
}

func TestOffsetsThatAWriterSkippedAreAnErrorAndNoShortCount(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1)
	s.produce(0, keys...)
	s.storeAll(5)
	s.produce(0, keys...)
	s.topic.DeleteBelow(0, 5)
	s.storeAll(5)
	s.awaitRefusal(s.join(segment.Config{Store: s.store}).url, "skipped offsets 3 to 5")
}

func TestAQueryNeedsOneKey(t *testing.T) {
	t.Parallel()
	s := newScene(t, 1)
	m := s.join(segment.Config{Store: s.store})
	for _, query := range []string{"", "?key=alice&key=bob", "?key=%zz"} {
		status, _ := s.get(m.url + query)
		kt.Equal(t, "the status of "+query, status, http.StatusBadRequest)
	}
}
