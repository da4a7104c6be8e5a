package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
)

// These tests meet Apache Kafka's own tools and its secured listeners.

func realTopic(t *testing.T, partitions int) *kt.Topic {
	t.Helper()
	if !kt.Real() {
		t.Skip("KLEASE_TEST_KAFKA is not set")
	}
	t.Parallel()
	return kt.Start(t).NewTopic(partitions)
}

func kafkaTool(t *testing.T, stdin, class string, args ...string) string {
	t.Helper()
	return tool(t, stdin, os.Getenv("KLEASE_TEST_SERVICES"), append([]string{"tool", "org.apache.kafka.tools." + class}, args...)...)
}

func TestASecuredKafkaGoesIntoS3AndKafkasToolShowsNoLag(t *testing.T) {
	topic := realTopic(t, 3)
	topic.Produce(1000, 0, 1)
	topic.Begin(10, 2)(true)
	topic.Begin(10, 2)(false)
	out := "s3://" + s3test.Bucket(t) + "/lake"
	file := writeFile(t, fmt.Sprintf(`bootstrap.servers=%s
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
    username=%q password=%q;
ssl.truststore.type=PEM
ssl.truststore.location=%s
`, os.Getenv("KLEASE_TEST_KAFKA_SASL_SSL"), os.Getenv("KLEASE_TEST_KAFKA_USER"), os.Getenv("KLEASE_TEST_KAFKA_PASSWORD"), os.Getenv("KLEASE_TEST_KAFKA_CA")))

	run := []string{"run", "-F", file, "-t", topic.Key.Topic, "-G", topic.Key.Group, "--out", out, "--segment-rows", "300", "--exit-at-end"}
	launch(t, run...).exits(0, "2010 rows")
	launch(t, "verify", out, "-F", file).exits(0, "ok: 2010 rows")
	launch(t, append(run, "--out", "s3://no-such-bucket-here")...).exits(1, "no-such-bucket-here")

	// The Java tool reads the very same file.
	table := kafkaTool(t, "", "consumer.group.ConsumerGroupCommand", "--bootstrap-server", os.Getenv("KLEASE_TEST_KAFKA_SASL_SSL"),
		"--command-config", file, "--describe", "--group", topic.Key.Group)
	var lags []string
	for line := range strings.Lines(table) {
		if fields := strings.Fields(line); len(fields) > 5 && fields[1] == topic.Key.Topic {
			lags = append(lags, fields[5])
		}
	}
	kt.Equal(t, "the lags in\n"+table, strings.Join(lags, " "), "0 0 0")
}

func TestKafkasRefusalsAreNamedWithinFifteenSeconds(t *testing.T) {
	topic := realTopic(t, 1)
	trust := "ssl.ca.location=" + os.Getenv("KLEASE_TEST_KAFKA_CA") + "\n"
	for _, c := range []struct{ listener, settings, want string }{
		{"SASL_SSL", trust + "security.protocol=sasl_ssl\nsasl.mechanisms=PLAIN\nsasl.username=klease\nsasl.password=wrong", "refused authentication"},
		{"SSL", "security.protocol=ssl", "certificate signed by unknown authority"},
		{"MTLS", trust + "security.protocol=ssl", "tls:"},
		{"SSL", "", "TLS"},
	} {
		began := time.Now()
		launch(t, runArgs(topic, t.TempDir(), "-b", os.Getenv("KLEASE_TEST_KAFKA_"+c.listener), "-F", writeFile(t, c.settings))...).exits(1, c.want)
		kt.Equal(t, "back in time", time.Since(began) < 15*time.Second, true)
	}
}

func TestRecordsFromKcatAndJavaArriveIntactInEveryCodec(t *testing.T) {
	topic, dir := realTopic(t, 1), t.TempDir()
	var want []string
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		lines := func(producer string) (text string) {
			for i := range 50 {
				want = append(want, fmt.Sprintf("%s-%s:é %s %d", producer, codec, strings.Repeat("compressible ", 20), i))
				text += want[len(want)-1] + "\n"
			}
			return text
		}
		tool(t, lines("kcat"), "kcat", "-P", "-b", topic.Addrs, "-t", topic.Key.Topic, "-K:", "-X", "compression.codec="+codec, "-X", "linger.ms=200")
		t.Log(kafkaTool(t, lines("java"), "ConsoleProducer", "--bootstrap-server", topic.Addrs, "--topic", topic.Key.Topic, "--compression-codec", codec,
			"--reader-property", "parse.key=true", "--reader-property", "key.separator=:"))
	}
	launch(t, runArgs(topic, dir, "--exit-at-end")...).exits(0, "500 rows")

	got := tool(t, "", os.Getenv("KLEASE_TEST_DUCKDB"), "-noheader", "-list", "-c",
		fmt.Sprintf("SELECT decode(key) || ':' || decode(value) FROM '%s/*/*/*.parquet' ORDER BY kafka_offset", dir))
	kt.Equal(t, "DuckDB reads what was produced", slices.Equal(strings.Split(strings.TrimSpace(got), "\n"), want), true)

	// A producer may fall back to no compression without a word, so look at what is in the log.
	codecs := map[string]uint8{}
	for reader, n := topic.Client(kgo.ConsumeTopics(topic.Key.Topic)), 0; n < len(want); {
		fetches := reader.PollFetches(kt.Context(t))
		kt.Must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { codecs[string(r.Key)] = max(codecs[string(r.Key)], r.Attrs.CompressionType()) })
		n += fetches.NumRecords()
	}
	for number, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		kt.Must(t, errors.Join(kt.Want("java's "+codec, codecs["java-"+codec], uint8(number)), kt.Want("kcat's "+codec, codecs["kcat-"+codec], uint8(number))))
	}
}
