package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/perturb"
	"github.com/klease-io/klease/internal/seam"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/retry"
)

func TestRunStoresSeveralTopicsQuietlyAndGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	cluster, dir := kt.Start(t), t.TempDir()
	topic, other := cluster.NewTopic(3), cluster.NewTopic(1)
	topic.Produce(100, 0, 1, 2)
	other.Produce(7, 0)
	args := runArgs(topic, dir, "-t", other.Key.Topic, "--format", "jsonl", "--segment-rows", "40", "--memory", "64KiB",
		"--exit-at-end", "--log-format", "json", "-X", "group.instance.id=node")
	p := launch(t, args...).exits(0, topic.Key.Topic+": 300 rows in 9 segments", other.Key.Topic+": 7 rows in 1 segment")
	for line := range strings.Lines(p.stderr.String()) {
		var entry struct{ Level string }
		kt.Must(t, json.Unmarshal([]byte(line), &entry))
		kt.Equal(t, "what a healthy run logs: "+line, entry.Level, "INFO")
	}
	topic.Produce(5, 1)
	launch(t, args...).exits(0, ": 5 rows in 1 segment", ": 0 rows in 0 segments")
	launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 312 rows in 11 segments")
	kt.Equal(t, "the commit", topic.Committed(1), 105)
	kt.Equal(t, "members, of which a static one stays", len(topic.Members()), 1)
	launch(t, runArgs(topic, t.TempDir(), "--exit-at-end", "-X", "group.instance.id=node")...).exits(0, "305 rows")
}

func TestRunNamesWhatStopsIt(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(1), t.TempDir()
	topic.Produce(100, 0)
	launch(t, runArgs(topic, dir, "-t", "no-such-topic")...).exits(1, `"no-such-topic" does not exist`)
	launch(t, runArgs(topic, writeFile(t, "")+"/out")...).exits(1, "is not a folder")
	launch(t, "verify", t.TempDir()).exits(1, "no topic's folder")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	kt.Must(t, err)
	addr := listener.Addr().String()
	launch(t, runArgs(topic, dir, "--listen", addr)...).exits(1, "address already in use")
	kt.Must(t, listener.Close())
	launch(t, runArgs(topic, dir, "-b", kt.DeadAddr(t).String())...).exits(1, "cannot reach a broker", "refused")

	topic.Key.Group += "-late"
	topic.SetCommit(0, 20)
	topic.DeleteBelow(0, 60)
	dir = t.TempDir()
	launch(t, runArgs(topic, dir, "--exit-at-end", "--start", "committed")...).exits(1, "offset 20", "60", "--skip-gaps")
	launch(t, runArgs(topic, dir, "--exit-at-end", "--start", "committed", "--skip-gaps")...).exits(0, "40 rows")
	launch(t, "verify", dir).exits(0, "skipped offsets 0 through 59")
}

func TestAWrongPasswordIsNamedAndNeverShown(t *testing.T) {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right-secret"))
	kt.Must(t, err)
	defer broker.Close()
	file := writeFile(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=me\nbootstrap.servers="+broker.ListenAddrs()[0])
	args := []string{"run", "-F", file, "-t", "t", "-G", "g", "--out", t.TempDir(), "--exit-at-end", "--log-level", "debug"}
	for password, status := range map[string]int{"right-secret": 0, "wrong-secret": 1} {
		p := launch(t, append(args, "KLEASE_SASL_PASSWORD="+password)...).exits(status, []string{"0 rows", "check the user, the password"}[status])
		kt.Equal(t, "the log shows the password", strings.Contains(p.stderr.String(), "-secret"), false)
	}
}

// get returns a page of a process that was started with --listen.
func (p *process) get(path string) (status int, body string) {
	p.t.Helper()
	p.stderr.Await(p.t, "addr=")
	addr := regexp.MustCompile(`addr=(\S+)`).FindStringSubmatch(p.stderr.String())[1]
	req, err := http.NewRequestWithContext(kt.Context(p.t), http.MethodGet, "http://"+addr+path, nil)
	kt.Must(p.t, err)
	resp, err := http.DefaultClient.Do(req)
	kt.Must(p.t, err)
	page, err := io.ReadAll(resp.Body)
	kt.Must(p.t, errors.Join(err, resp.Body.Close()))
	return resp.StatusCode, string(page)
}

func (p *process) awaitPage(path, words string) {
	p.t.Helper()
	kt.Await(p.t, func() error {
		_, body := p.get(path)
		return kt.Want(path+" has "+words+":\n"+body, strings.Contains(body, words), true)
	})
}

func TestASignalSealsPublishesCommitsAndLeaves(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(10, 0)
	p := launch(t, runArgs(topic, t.TempDir(), "--listen", "127.0.0.1:0")...)
	p.awaitPage("/readyz", "ready")
	p.awaitPage("/status", `"position": 10`)
	p.awaitPage("/metrics", `klease_consumers{state="held"} 1`)
	kt.Must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(0, "10 rows in 1 segment")
	kt.Equal(t, "the commit", topic.Committed(0), 10)
	kt.Equal(t, "members", len(topic.Members()), 0)
}

func TestANewcomerIsNotReadyBeforeItsShareIsHandedOverUnlessItHasNone(t *testing.T) {
	t.Parallel()
	topic, owner := kt.Start(t).NewTopic(2), kt.NewProcess(t)
	handingOver, handOver := context.WithCancel(t.Context())
	defer handOver()
	seam.Of(owner.Pool).Perturb = func(at perturb.Point) {
		if at == perturb.DuringRevoke {
			<-handingOver.Done()
		}
	}
	kt.Claims(t, owner.Lease(topic.Key), 2)

	args := runArgs(topic, t.TempDir(), "--listen", "127.0.0.1:0")
	p := launch(t, args...)
	p.awaitPage("/status", `"caught_up": true`)
	ready, _ := p.get("/readyz")
	kt.Equal(t, "readiness", ready, http.StatusServiceUnavailable)
	handOver()
	p.awaitPage("/readyz", "ready")
	launch(t, args...).awaitPage("/readyz", "ready")
}

func TestRunIsNotReadyWhileAnotherMemberHoldsUpTheGroupAndASecondSignalStopsAtOnce(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	blocker := kt.NewProcess(t)
	kt.Claims(t, blocker.Lease(topic.Key), 1)
	blocker.Wire.Silence()
	defer blocker.Wire.Heal()

	p := launch(t, runArgs(topic, t.TempDir(), "--listen", "127.0.0.1:0")...)
	p.awaitPage("/status", `"state": "held"`)
	kt.Await(t, func() error { return kt.Want("members", len(topic.Members()), 2) })
	health, _ := p.get("/healthz")
	ready, _ := p.get("/readyz")
	kt.Equal(t, "health and readiness", [2]int{health, ready}, [2]int{http.StatusOK, http.StatusServiceUnavailable})

	kt.Must(t, p.Process.Signal(os.Interrupt))
	p.stderr.Await(t, "second signal")
	kt.Must(t, p.Process.Signal(os.Interrupt))
	p.exits(1)
}

func TestRunRidesOutABrokerThatIsAway(t *testing.T) {
	t.Parallel()
	cluster, stop, start := kt.StartStoppable(t, 19240)
	topic, dir := cluster.NewTopic(2), t.TempDir()
	topic.Produce(25, 0, 1)
	p := launch(t, runArgs(topic, dir, "--segment-rows", "10")...)
	topic.AwaitCommit(0, 20)
	stop()
	p.stderr.Await(t, "level=WARN")
	start()
	topic.Produce(25, 0, 1)
	topic.AwaitCommit(0, 50)
	topic.AwaitCommit(1, 50)
	kt.Must(t, p.Process.Signal(os.Interrupt))
	p.exits(0)
	launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 100 rows")
}

func TestProcessesShareATopicThroughAKill(t *testing.T) {
	t.Parallel()
	topic, dir := kt.Start(t).NewTopic(4), t.TempDir()
	topic.Produce(500, 0, 1, 2, 3)
	args := func(rows string) []string {
		return runArgs(topic, dir, "--segment-rows", rows, "-X", "session.timeout.ms=3000", "--exit-at-end")
	}
	victim := launch(t, append(args("3"), "--log-level", "debug")...)
	victim.stderr.Await(t, "msg=published")
	kt.Must(t, victim.Process.Kill())
	first, second := launch(t, args("70")...), launch(t, args("45")...)
	first.exits(0)
	second.exits(0)
	launch(t, "verify", dir, "-b", topic.Addrs).exits(0, "ok: 2000 rows")
}

func TestTheWorkerAnswersOnStandardOutput(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(30, 0)
	p := launch(t, "worker", "-b", topic.Addrs, "--out", t.TempDir(), "--idle-timeout", "1h", "--max-consumers", "1", "--listen", "127.0.0.1:0")
	assign := func(id string) {
		_, err := fmt.Fprintf(p.stdin, `{"id":%q,"topic":%q,"group":%q,"max_records":10}`+"\n", id, topic.Key.Topic, topic.Key.Group)
		kt.Must(t, err)
	}
	assign("a1")
	p.stdout.Await(t, `{"id":"a1","rows":10,"segments":[{`)
	p.awaitPage("/status", `"reap_at"`)
	cluster := strings.Join(slices.Sorted(strings.SplitSeq(topic.Addrs, ",")), ",")
	p.awaitPage("/metrics", fmt.Sprintf(`klease_lag_records{cluster=%q,group=%q,topic=%q} 20`, cluster, topic.Key.Group, topic.Key.Topic))
	assign("a2")
	p.exits(0, `}],"reused":true,"commit_pending":false,"ended":"max_records"}`)
	kt.Equal(t, "members", len(topic.Members()), 0)
}

func TestReplayHandsDeadLettersBackOnce(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(3, 0)
	ctx, stop := context.WithCancel(kt.Context(t))
	p, err := pool.New(pool.Config{Logger: new(kt.Log).Logger()})
	kt.Must(t, err)
	done := make(chan error)
	go func() {
		done <- retry.Run(ctx, p, topic.Key, retry.Config{}, func(context.Context, *kgo.Record) error { return retry.Permanent(errors.New("no")) })
	}()
	topic.AwaitCommit(0, 3)
	stop()
	kt.Must(t, errors.Join(<-done, p.Close(t.Context())))

	replay := []string{"replay", "-b", topic.Addrs, "-t", topic.Key.Topic + "-" + topic.Key.Group + "-dlt"}
	launch(t, append(replay, "--dry-run")...).exits(0, "would replay 3", topic.Key.Group)
	launch(t, append(replay, "--limit", "2")...).exits(0, "replayed 2", "left more")
	launch(t, replay...).exits(0, "replayed 1")
	launch(t, replay...).exits(0, "replayed 0")
}
