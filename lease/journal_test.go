package lease_test

import (
	"bufio"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func journaled(t *testing.T, dir string) *kt.Process {
	return kt.NewProcessWith(t, pool.Config{JournalDir: dir}, pool.ConsumerConfig{})
}

// leavePending commits 20, fails to commit 50, and closes the pool.
func leavePending(t *testing.T, topic *kt.Topic, dir string) {
	t.Helper()
	topic.Produce(100, 0)
	p := journaled(t, dir)
	l := p.Lease(topic.Key)
	finish(t, l, 20)
	kt.Must(t, l.Commit(kt.Context(t)))
	p.Wire.RefuseCommits()
	finish(t, l, 30)
	kt.Is(t, p.Close(kt.Context(t)), lease.ErrCommitPending, "partition 0 at 50")
}

func journalFiles(t *testing.T, dir string) (paths []string) {
	t.Helper()
	kt.Must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && filepath.Dir(path) != dir {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestAJournaledMarkCountsOnlyWhileTheCommitIsBetweenItsBaseAndItself(t *testing.T) {
	t.Parallel()
	for commit, want := range map[int64]int64{19: 19, 20: 50, 49: 50, 50: 50, 70: 70} {
		t.Run(fmt.Sprint(commit), func(t *testing.T) {
			t.Parallel()
			topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
			leavePending(t, topic, dir)
			topic.SetCommit(0, commit)
			p := journaled(t, dir)
			kt.Equal(t, "the next offset", kt.NextOffset(t, p.Lease(topic.Key)), want)
			kt.Must(t, p.Close(kt.Context(t)))
			kt.Equal(t, "the commit", topic.Committed(0), want)
			kt.Equal(t, "files left", len(journalFiles(t, dir)), 0)
		})
	}
}

func TestAJournaledMarkDoesNotCountForARecreatedTopic(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	leavePending(t, topic, dir)
	topic.Recreate(1)
	topic.Produce(100, 0)
	topic.SetCommit(0, 20)
	kt.Equal(t, "the next offset", kt.NextOffset(t, journaled(t, dir).Lease(topic.Key)), 20)
}

func TestASeekClearsTheJournalFirst(t *testing.T) {
	t.Parallel()
	ctx, topic, dir := kt.Context(t), kt.Start(t).NewTopic(1), t.TempDir()
	leavePending(t, topic, dir)
	p := journaled(t, dir)
	p.Wire.RefuseCommits()
	kt.Is(t, kt.Claims(t, p.Lease(topic.Key), 1)[0].Seek(ctx, 5), lease.ErrCommitPending)
	kt.Equal(t, "files", len(journalFiles(t, dir)), 0)
	kt.Is(t, p.Close(ctx), lease.ErrCommitPending, "partition 0 at 5")
}

func TestADamagedJournalIsSetAsideAndReadingResumesAtTheCommit(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	leavePending(t, topic, dir)
	kt.Must(t, os.Truncate(journalFiles(t, dir)[0], 30))
	p := journaled(t, dir)
	kt.Equal(t, "truncated files", p.Stats().JournalTruncated, 1)
	kt.Equal(t, "the next offset", kt.NextOffset(t, p.Lease(topic.Key)), 20)
	kt.Equal(t, "files kept", len(journalFiles(t, dir)), 1)
}

func TestAHealthyConsumerDoesNotTouchTheJournal(t *testing.T) {
	t.Parallel()
	ctx, topic, dir := kt.Context(t), kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(10, 0)
	p := journaled(t, dir)
	before, err := os.Stat(dir)
	kt.Must(t, err)
	l := p.Lease(topic.Key)
	finish(t, l, 5)
	kt.Must(t, l.Commit(ctx))
	finish(t, l, 5)
	l.Release()
	p.ReapIdle()
	after, err := os.Stat(dir)
	kt.Must(t, err)
	kt.Equal(t, "the folder's time", after.ModTime(), before.ModTime())
}

func TestCommitSaysWhenTheJournalCannotBeWritten(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()+"/journal"
	topic.Produce(10, 0)
	p := journaled(t, dir)
	kt.Must(t, os.RemoveAll(dir))
	kt.Must(t, os.WriteFile(dir, nil, 0o600))
	p.Wire.RefuseCommits()
	l := p.Lease(topic.Key)
	finish(t, l, 10)
	kt.Is(t, l.Commit(kt.Context(t)), lease.ErrCommitPending, "a crash would lose these marks", "not a directory")
}

func TestAPendingCommitSurvivesKill9(t *testing.T) {
	if spec := os.Getenv("KLEASE_TEST_VICTIM"); spec != "" {
		parts := strings.Split(spec, "\n")
		p := journaled(t, parts[3])
		p.Wire.RefuseCommits()
		l := p.Lease(pool.Key{Topic: parts[0], Group: parts[1], Cluster: parts[2]})
		finish(t, l, 30)
		kt.Is(t, l.Commit(t.Context()), lease.ErrCommitPending)
		fmt.Println("pending")
		<-kt.Context(t).Done()
		return
	}
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Key.Group = "../a group/with:anything in it " + topic.Key.Group
	topic.Produce(50, 0)
	victim := exec.CommandContext(context.Background(), os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), "KLEASE_TEST_VICTIM="+strings.Join([]string{topic.Key.Topic, topic.Key.Group, topic.Key.Cluster, dir}, "\n"))
	out, err := victim.StdoutPipe()
	kt.Must(t, err)
	kt.Must(t, victim.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	_, inUse := pool.New(pool.Config{JournalDir: dir})
	kt.Must(t, victim.Process.Kill())
	_ = victim.Wait()
	kt.Equal(t, "the victim's last word", line, "pending\n")
	kt.Says(t, inUse, dir)

	topic.Expel(topic.Members()[0]) // Spares us its session timeout.
	l := journaled(t, dir).Lease(topic.Key)
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 30)
	kt.Must(t, l.Commit(kt.Context(t)))
	kt.Equal(t, "the commit", topic.Committed(0), 30)
}

func TestASeekWhoseContextHasEndedIsStillMade(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	leavePending(t, topic, dir)
	l := journaled(t, dir).Lease(topic.Key)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	kt.Is(t, kt.Claims(t, l, 1)[0].Seek(ended, 8), lease.ErrCommitPending)
	kt.Equal(t, "the next offset", kt.NextOffset(t, l), 8)
}
