//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

func TestAWriterThatWasStoppedThroughAPruneLeavesNothingBehind(t *testing.T) {
	eachWay(t, func(t *testing.T, w way) {
		topic, out := kt.Start(t).NewTopic(1), w.newOut()
		topic.Produce(50, 0)
		sleeper := w.start(topic, out, job{Partitions: []int32{0}}, "--segment-rows", "70", "--listen", "127.0.0.1:0")
		sleeper.awaitPage("/metrics", "klease_rows_read_total 50")
		kt.Must(t, sleeper.Process.Signal(syscall.SIGSTOP))

		topic.Produce(250, 0)
		w.stores(w.start(topic, out, job{Partitions: []int32{0}, ToEnd: true}, "--segment-rows", "100"), 300)
		kt.Await(t, func() error { // S3 counts in seconds.
			launch(t, "prune", out, "--older-than", "1ms", "--yes").exits(0)
			return kt.Want("the start", fields(t, "start", "ls", out, "--json"), "200")
		})
		kt.Must(t, sleeper.Process.Signal(syscall.SIGCONT))
		topic.Produce(70, 0)
		sleeper.awaitPage("/metrics", "klease_rows_published_total 70")
		sleeper.interrupt().exits(0)
		launch(t, "verify", out, "-b", topic.Addrs).exits(0, "offsets 200 through 369", "ok: 170 rows in 2 segments")
	})
}

// If these gave up only with the builder's two minutes, the tests' patience would end first.
func TestASignalDoesNotWaitForAServiceThatIsAway(t *testing.T) {
	t.Parallel()
	kt.Long(t)
	stop := func(t *testing.T, p *process) {
		p.awaitPage("/metrics", "klease_rows_read_total 2")
		kt.Must(t, p.Process.Signal(syscall.SIGTERM))
		p.exits(1, "gave up", "offsets 0 to 2 of partition 0 will be read again")
	}
	for _, command := range []string{"run", "worker"} {
		t.Run(command+", the registry", func(t *testing.T) {
			t.Parallel()
			w, topic, registry := way{t: t, command: command}, kt.Start(t).NewTopic(1), twoVersions(t)
			registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true })
			sendValues(topic, 0, withID(1, "\x02\x0a"), withID(1, "\x02\x0a"))
			stop(t, w.start(topic, w.newOut(), job{Group: topic.Key.Group}, "--format", "typed", "-r", registry.URL(), "--listen", "127.0.0.1:0"))
			kt.Equal(t, "members and the commit", [2]int64{int64(len(topic.Members())), topic.Committed(0)}, [2]int64{0, -1})
		})
		t.Run(command+", the store", func(t *testing.T) {
			t.Parallel()
			w, topic := way{t, command, true}, kt.Start(t).NewTopic(1)
			target, err := url.Parse(s3test.Endpoint(t))
			kt.Must(t, err)
			var away atomic.Bool
			forward := httputil.NewSingleHostReverseProxy(target)
			proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if away.Load() {
					http.Error(w, "", http.StatusServiceUnavailable)
				} else {
					forward.ServeHTTP(w, r)
				}
			}))
			defer proxy.Close()
			topic.Produce(2, 0)
			p := w.start(topic, w.newOut(), job{Group: topic.Key.Group}, "AWS_ENDPOINT_URL_S3="+proxy.URL, "--listen", "127.0.0.1:0")
			p.awaitPage("/readyz", "ready")
			p.awaitPage("/metrics", "klease_rows_read_total 2")
			away.Store(true)
			stop(t, p)
		})
	}
}

func TestARunWithAnEndThatIsStoppedBeforeItDoesNotPassForDone(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(5, 0, 1)
	dir := t.TempDir()
	launch(t, runArgs(topic, dir, "--revoke-grace", "0")...).stderr.Await(t, "the group has assigned partitions")
	p := launch(t, runArgs(topic, dir, "--exit-at-end")...)
	p.stderr.Await(t, "waiting for other members")
	kt.Must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(1, "stopped before the end")
}
