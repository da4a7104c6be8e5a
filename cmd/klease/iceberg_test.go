package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

// tableRunArgs is a run that stores topic in a table. more says where.
func tableRunArgs(topic *kt.Topic, more ...string) []string {
	return append([]string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "-G", topic.Key.Group, "-X", "heartbeat.interval.ms=100", "--format", "iceberg"}, more...)
}

func (p *process) neverSays(secret string) {
	p.t.Helper()
	if all := p.stdout.String() + p.stderr.String(); strings.Contains(all, secret) {
		p.t.Errorf("%q shows %q:\n%s", p.Args[1:], secret, all)
	}
}

func TestWrongTableFlagsAreRefusedAtTheStartAndShowNoSecret(t *testing.T) {
	t.Parallel()
	out, schema := filepath.Join(t.TempDir(), "out"), " --schema "+schemaFile(t, "s.json", idSchema)
	dead := kt.DeadAddr(t).String()
	run := "run -b " + dead + " -t t -G g " // Each is refused before anything is dialled.
	raw, folder := run+"--out "+out+" ", run+"--format iceberg --out "+out+" "
	url := run + "--format iceberg --namespace n --catalog "
	catalog := url + "http://" + dead + " "
	for args, want := range map[string]string{
		raw + "--keep-raw":                                                    "--keep-raw needs --format iceberg",
		raw + "--table t=u":                                                   "--table needs --format iceberg",
		raw + "--format typed --on-conflict column":                           "--on-conflict needs --format iceberg",
		catalog + "--format parquet":                                          "--catalog needs --format iceberg",
		run + "--format iceberg":                                              "give --out, or --catalog and --namespace",
		catalog + "--out " + out:                                              "not both",
		catalog + "--s3-kms-key k":                                            "--s3-kms-key needs --out",
		catalog + "--namespace=":                                              "--catalog needs --namespace",
		folder + "--namespace n":                                              "--namespace needs --catalog",
		folder + "--catalog-set token=hunter2":                                "--catalog-set needs --catalog",
		folder + "--keep-raw --drop-raw" + schema:                             "contradict",
		folder + "--drop-raw=false" + schema:                                  "give --keep-raw",
		folder + "--keep-raw --omit id" + schema:                              "would keep the fields",
		folder + "--omit di" + schema:                                         `no schema has the field "di"`,
		folder + "--omit id":                                                  "--omit needs a registry",
		folder + "--on-conflict column":                                       "only Kafka's columns",
		folder + "--table t":                                                  "TOPIC=NAME",
		folder + "--table u=v":                                                `"u" is not among the topics`,
		folder + "--table t=a --table t=b":                                    "two tables",
		folder + "-t u --table t=a --table u=a":                               "a table holds one topic",
		folder + "-t u --table t=u":                                           "a table holds one topic",
		url + "ftp://" + dead:                                                 "is not a URL",
		url + "http://me:hunter2@" + dead:                                     "takes no user",
		url + "http://me:1/hunter2@" + dead:                                   "takes no user",
		url + "http://" + dead + "?token=hunter2":                             "takes no user",
		url + "http://me:hunter2":                                             "is not a URL",
		catalog + "--catalog-set hunter2":                                     "setting 1 of 1 is not KEY=VALUE",
		catalog + "-catalog-set=token=hunter2":                                "unknown shorthand flag",
		catalog + "---catalog-set=token=hunter2":                              "bad flag syntax",
		catalog + "--catalog-set tokn=hunter2":                                `no setting "tokn"`,
		catalog + "--catalog-set oauth2-server-uri=http://me:hunter2@" + dead: "no user or password",
		catalog + "--catalog-set hunter2==":                                   "is not KEY=VALUE",
		catalog + "--catalog-set token:hunter2=x":                             "is not KEY=VALUE",
		catalog + "--catalog-set token= hunter2":                              "a word belongs to no flag",
		catalog + "KLEASE_CATALOG_SET=token:hunter2":                          "--catalog-set comes from KLEASE_CATALOG_SET",
		"worker -b " + dead + " --format iceberg":                             "give --out, or --catalog",
	} {
		launch(t, strings.Fields(args)...).exits(2, want).neverSays("hunter2")
	}
	launch(t, "run", "--help", "KLEASE_CATALOG_SET=token=hunter2", "--catalog-set", "credential=hunter2").exits(0, "--catalog-set").neverSays("hunter2")
	_, err := os.Stat(out)
	kt.Is(t, err, os.ErrNotExist)
}

func TestACatalogThatRefusesGetsTheSettingsAndNoOutputShowsThem(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(1, 0)
	var sent atomic.Value
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Authorization") + " " + r.Header.Get("X-Tenant")
		sent.Store(login)
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `{"error":{"message":"not for %s","type":"ForbiddenException","code":403}}`, login)
	}))
	defer refusing.Close()
	to := []string{
		"--catalog", refusing.URL, "--namespace", "n", "--log-level", "debug", "--catalog-set", "token=hunter2-flag",
		"KLEASE_CATALOG_SET=Token=hunter2-variable\r\n \r\n header.X-Tenant = hunter2-tenant \r\n",
	}
	launch(t, tableRunArgs(topic, to...)...).exits(1, "403").neverSays("hunter2")
	kt.Equal(t, "what the catalog got", sent.Load().(string), "Bearer hunter2-flag hunter2-tenant")
	kt.Equal(t, "the commit", topic.Committed(0), -1)
	launch(t, append([]string{"copy", "testdata/folders/fb93225-parquet", "--format", "iceberg"}, to...)...).exits(1, "403").neverSays("hunter2")
}

func TestASignalEndsTheWaitForACatalog(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	to := []string{"--format", "iceberg", "--catalog", "http://" + kt.DeadAddr(t).String(), "--namespace", "n", "--catalog-set", "token=hunter2"}
	for _, args := range [][]string{
		tableRunArgs(topic, "--exit-at-end", "--start", "earliest"),
		{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--partitions", "all", "--exit-at-end"},
		{"worker", "-b", topic.Addrs},
	} {
		p := launch(t, append(append(args, to...), "--listen", "127.0.0.1:0")...)
		_, err := fmt.Fprintf(p.stdin, `{"id":"a","topic":%q,"group":%q}`+"\n", topic.Key.Topic, topic.Key.Group)
		kt.Must(t, err)
		p.awaitPage("/readyz", "the catalog is away")
		code, page := p.get("/status")
		kt.Equal(t, "/status, and a secret in it", fmt.Sprint(code, strings.Contains(page, "hunter2")), "200 false")
		trouble := p.status().Trouble
		kt.Equal(t, "topics in trouble", len(trouble), 1)
		kt.Says(t, fmt.Errorf("%+v", trouble[0]), topic.Key.Topic, "refused")
		p.interrupt().exits(map[string]int{"run": 1, "worker": 0}[args[0]]).neverSays("hunter2")
	}
	p := launch(t, append([]string{"copy", "testdata/folders/fb93225-parquet"}, to...)...)
	p.stderr.Await(t, "will try again")
	p.interrupt().exits(1, "run it again").neverSays("hunter2")
}

func TestARunOnATableSaysWhatItStoredAndThatStartIsIgnored(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(2)
	topic.Produce(5, 1)
	args := tableRunArgs(topic, "--out", t.TempDir(), "--exit-at-end", "--start", "earliest", "--log-level", "debug")
	launch(t, args...).exits(0, ": 5 rows in 1 segment\n", "partition 1, offsets 0 to 5").neverSays("--start is ignored")
	topic.Produce(3, 1)
	launch(t, args...).exits(0, ": 3 rows in 1 segment\n", "--start is ignored", "write to a new table")
	kt.Equal(t, "the commit", topic.Committed(1), 8)
}

func TestAWorkerAnswersForATable(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	sendValues(topic, 0, `{"id":1}`, `{"id":"x"}`, `{"id":3}`)
	p := launch(t, "worker", "-b", topic.Addrs, "--format", "iceberg", "--out", t.TempDir(), "--schema", schemaFile(t, "s.json", idSchema))
	line := fmt.Sprintf(`{"id":"%%s","topic":%q,"group":%q,%%s}`+"\n", topic.Key.Topic, topic.Key.Group)
	_, err := io.WriteString(p.stdin, fmt.Sprintf(line, "a", `"max_records":2`)+fmt.Sprintf(line, "b", `"stop_at_end":true`))
	kt.Must(t, err)
	p.exits(0, `{"id":"a","rows":2,"errors":1,"segments":[{`, `"start":0,"end":2,"rows":2`, `{"id":"b","rows":1,"segments":[{`, `"start":2,"end":3`)
}

func TestATableKeepsOutOfAnotherProgramsGroup(t *testing.T) {
	t.Parallel()
	topic := kt.Start(t).NewTopic(1)
	topic.Produce(5, 0)
	topic.SetCommit(0, 2)
	args := []string{"run", "-b", topic.Addrs, "-t", topic.Key.Topic, "--format", "iceberg", "--out", t.TempDir(), "--exit-at-end"}
	borrowed := append([]string{"-X", "group.id=" + topic.Key.Group}, args...)
	launch(t, borrowed...).exits(1, "another program's", "-G")
	launch(t, append(args, "-G", topic.Key.Group, "--start", "committed")...).exits(0, "3 rows")
	launch(t, borrowed...).exits(0, "0 rows")

	topic.Key.Group += "-connector"
	topic.Client(kgo.ConsumerGroup(topic.Key.Group), kgo.ConsumeTopics(topic.Key.Topic), kgo.DisableAutoCommit(), kgo.ClientID("connector")).PollFetches(kt.Context(t))
	launch(t, append(args, "-G", topic.Key.Group)...).exits(1, "another program's", `"connector"`)
}

func TestATableOfAnotherTopicIsRefused(t *testing.T) {
	t.Parallel()
	cluster, out := kt.Start(t), t.TempDir()
	topic, other := cluster.NewTopic(1), cluster.NewTopic(2)
	topic.Produce(1, 0)
	other.Produce(1, 1)
	launch(t, tableRunArgs(topic, "--out", out, "--exit-at-end")...).exits(0)
	launch(t, tableRunArgs(other, "--out", out, "--exit-at-end", "--table", other.Key.Topic+"="+topic.Key.Topic)...).exits(1, "belongs to the topic")
	kt.Equal(t, "the commit", other.Committed(1), -1)
}
