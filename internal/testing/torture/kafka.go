package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/worker"
)

// kafka is a private Apache Kafka, and perhaps a MinIO and a catalog, run by services.sh.
type kafka struct {
	options
	dir    string
	script string
	env    map[string]string // as the script prints it
}

// moduleRoot finds the source, which the script and the planted bugs need.
func moduleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/klease-io/klease").Output()
	if err != nil {
		return "", fmt.Errorf("finding klease's source (run this inside a clone): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// services runs services.sh. It is never interrupted, since that could leave a process that the script's stop does not know of.
func (k *kafka) services(args ...string) (string, error) {
	digit := map[bool]string{false: "0", true: "1"}
	cmd := exec.CommandContext(context.Background(), k.script, args...)
	cmd.SysProcAttr = ownGroup()
	cmd.Env = append(os.Environ(), "KLEASE_SERVICES_DIR="+filepath.Join(k.dir, "services"),
		"KLEASE_SERVICES_MINIO="+digit[k.minio], "KLEASE_SERVICES_CATALOG="+digit[k.catalog],
		"KLEASE_SERVICES_PORT="+strconv.Itoa(k.port), "KLEASE_SERVICES_BROKERS="+strconv.Itoa(k.kafka))
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("services.sh %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), nil
}

func (k *kafka) start(ctx context.Context) ([]string, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return nil, err
	}
	k.script = filepath.Join(root, "internal", "testing", "services", "services.sh")
	if _, err := k.services("start"); err != nil {
		return nil, err
	}
	exports, err := k.services("env")
	if err != nil {
		return nil, err
	}
	k.env = map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^export (\w+)='(.*)'$`).FindAllStringSubmatch(exports, -1) {
		k.env[m[1]] = m[2]
	}
	brokers := strings.Split(k.env["KLEASE_TEST_KAFKA"], ",")
	return brokers, persist(ctx, time.Minute, func(ctx context.Context) error { return shortenSessions(ctx, brokers) })
}

// shortenSessions is for KIP-848, under which the broker sets the session timeout.
func shortenSessions(ctx context.Context, brokers []string) error {
	client, err := newClient(brokers)
	if err != nil {
		return err
	}
	defer client.Close()
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for _, group := range []string{history.Builders, history.Leases, history.Retries} {
		req.Resources = append(req.Resources, kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{
				{Name: "consumer.session.timeout.ms", Value: new(strconv.FormatInt(worker.SessionTimeout.Milliseconds(), 10))},
			},
		})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, r := range resp.Resources {
		err = errors.Join(err, kerr.ErrorForCode(r.ErrorCode))
	}
	return err
}

func (k *kafka) faults(admin *kadm.Client) []fault {
	if k.kafka == 1 {
		return nil
	}
	return []fault{
		{"leaders moved", func(ctx context.Context) error {
			return moveLeaders(ctx, admin, append(k.crowdTopics()[:min(k.topics, 10)], worker.Topic)...)
		}},
		{"coordinators moved", func(ctx context.Context) error { return moveLeaders(ctx, admin, "__consumer_offsets") }},
	}
}

// moveLeaders puts each partition's leader last among its replicas, and holds an election.
func moveLeaders(ctx context.Context, admin *kadm.Client, topics ...string) error {
	metadata, err := admin.Metadata(ctx, topics...)
	if err != nil {
		return err
	}
	var order kadm.AlterPartitionAssignmentsReq
	var partitions kadm.TopicsSet
	metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
		after := slices.Index(p.Replicas, p.Leader) + 1
		order.Assign(p.Topic, p.Partition, slices.Concat(p.Replicas[after:], p.Replicas[:after]))
		partitions.Add(p.Topic, p.Partition)
	})
	if _, err := admin.AlterPartitionAssignments(ctx, order); err != nil {
		return err
	}
	results, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, partitions)
	for _, r := range results[topics[len(topics)-1]] {
		if r.Err == nil {
			return nil
		}
	}
	return errors.Join(errors.New("no leader moved"), err)
}

// restart alternates between kill -9 and a clean stop.
func (k *kafka) restart(_ context.Context, n int) error {
	node := strconv.Itoa(1 + n%k.kafka)
	if n%2 == 1 {
		_, err := k.services("restart-kafka", node)
		return err
	}
	_, killErr := k.services("kill-kafka", node)
	_, err := k.services("start-kafka", node)
	return errors.Join(killErr, err)
}

// stop saves the logs, which the script would delete.
func (k *kafka) stop() error {
	if k.script == "" {
		return nil
	}
	logs, err := filepath.Glob(filepath.Join(k.dir, "services", "*.log"))
	for _, log := range logs {
		err = errors.Join(err, os.Rename(log, filepath.Join(k.dir, filepath.Base(log))))
	}
	_, stopErr := k.services("stop")
	return errors.Join(err, stopErr)
}
