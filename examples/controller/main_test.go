package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool/pooltest"
)

// The test's own binary serves as the controller, so that it can be killed.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_CONTROLLER") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// A scene is a controller, its workers and a topic of two partitions that is being written to.
type scene struct {
	*testing.T
	rig         *pooltest.Rig
	klease, dir string
	produced    int // to each partition

	controller *exec.Cmd
	lines      chan string
	everyone   []*os.Process
	workers    map[string]*os.Process // the latest process of each
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) startController() {
	cmd := exec.Command(os.Args[0], "-klease", s.klease, "-dir", s.dir, "-partitions", "2", "-period", "100ms", s.rig.Key.Cluster)
	cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_CONTROLLER=1"), s.Output()
	output, err := cmd.StdoutPipe()
	s.must(errors.Join(err, cmd.Start()))
	lines := make(chan string, 1000)
	go func() {
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	s.controller, s.lines = cmd, lines
	s.Cleanup(func() {
		for _, process := range append([]*os.Process{cmd.Process}, s.everyone...) {
			_ = process.Kill()
		}
		cmd.WaitDelay = time.Minute
		_ = cmd.Wait() // The workers share its standard error, so this waits for them too.
	})
}

// await produces until the controller has printed a line that matches, and returns the submatches.
func (s *scene) await(pattern string) []string {
	s.Helper()
	wanted, started := regexp.MustCompile(pattern), regexp.MustCompile(`^(worker \d) is process (\d+)`)
	for tick, timeout := time.Tick(10*time.Millisecond), time.After(time.Minute); ; {
		select {
		case line := <-s.lines:
			if m := started.FindStringSubmatch(line); m != nil {
				s.adopt(m[1], m[2])
			}
			if m := wanted.FindStringSubmatch(line); m != nil {
				return m
			}
		case <-tick:
			s.rig.Produce(0, strconv.Itoa(s.produced))
			s.rig.Produce(1, strconv.Itoa(s.produced))
			s.produced++
		case <-timeout:
			s.Fatalf("the controller never printed %q", pattern)
		}
	}
}

// adopt spares the test the wait for a worker that outlives its controller.
func (s *scene) adopt(name, pid string) {
	n, err := strconv.Atoi(pid)
	s.must(err)
	process, err := os.FindProcess(n)
	s.must(err)
	s.workers[name], s.everyone = process, append(s.everyone, process)
}

// awaitCatalog returns a partition's segments, once all its records are listed.
func (s *scene) awaitCatalog(partition int) []segment {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		listed, err := openCatalog(filepath.Join(s.dir, fmt.Sprintf("catalog-%d.json", partition)))
		if s.must(err); listed.next() == int64(s.produced) {
			return listed.segments
		}
	}
	s.Fatalf("the catalog of partition %d never reached %d", partition, s.produced)
	return nil
}

func TestEachRecordIsStoredAndListedOnceThroughKillsOfEveryProcess(t *testing.T) {
	kt.Long(t)
	s := &scene{T: t, rig: pooltest.New(t, pooltest.Config{Partitions: 2}), dir: t.TempDir(), workers: map[string]*os.Process{}}
	s.klease = filepath.Join(s.dir, "klease.exe")
	if out, err := exec.Command("go", "build", "-ldflags=-s", "-o", s.klease, "../../cmd/klease").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.startController()
	s.await("partition 1: worker 1 stored")
	s.await("partition 1: worker 0 stored") // It has moved.
	if ends := s.await(`the replicas ended at (\d+) and (\d+)`); ends[1] != ends[2] {
		t.Errorf("%s", ends[0])
	}

	for _, name := range []string{"worker 0", "worker 1"} {
		s.must(s.workers[name].Kill())
		s.await(name + " is process")
		s.await("partition 1: " + name + " stored")
	}
	// Its workers finish their ranges, whose results nobody hears, while the next controller's begin.
	s.must(s.controller.Process.Kill())
	s.must(os.Remove(filepath.Join(s.dir, "catalog-1.json"))) // The worst that a crash could do to it.
	s.startController()
	s.await("the replicas ended")

	for partition := range 2 {
		segments, n := s.awaitCatalog(partition), 0
		for _, listed := range segments {
			rows, err := parquet.ReadFile[struct {
				Value []byte `parquet:"value,optional"`
			}](filepath.Join(s.dir, "segments", listed.Name))
			s.must(err)
			for _, row := range rows {
				if string(row.Value) != strconv.Itoa(n) {
					t.Fatalf("%s has record %s where %d belongs", listed.Name, row.Value, n)
				}
				n++
			}
		}
		files, err := filepath.Glob(filepath.Join(s.dir, "segments", topic, fmt.Sprint("partition=", partition), "*.parquet"))
		if err != nil || n != s.produced || len(files) != len(segments) {
			t.Errorf("partition %d: %d of %d records, in %d listed files of %d: %v", partition, n, s.produced, len(segments), len(files), err)
		}
	}
}
