package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/pool/pooltest"
)

func readDoc(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "docs", name))
	kafkatest.Must(t, err)
	return string(text)
}

// A family is a metric as a scrape shows it.
type family struct {
	name, kind string
	labels     []string
	values     []string // of labels other than the cluster, the topic, the group and the partitions
}

func families(t *testing.T) (all []family) {
	t.Helper()
	rig := pooltest.New(t, pooltest.Config{})
	rig.Acquire().Release()
	chosen, err := rig.Pool.Acquire(t.Context(), pool.Key{Topic: rig.Key.Topic, Cluster: rig.Key.Cluster}, pool.Partitions(0))
	kafkatest.Must(t, err)
	chosen.Release()
	gathered, err := register(t, rig.Pool).Gather()
	kafkatest.Must(t, err)
	for _, g := range gathered {
		f := family{name: g.GetName(), kind: strings.ToLower(g.GetType().String())}
		for i, m := range g.GetMetric() {
			for _, l := range m.GetLabel() {
				if i == 0 {
					f.labels = append(f.labels, l.GetName())
				}
				if !slices.Contains([]string{"cluster", "topic", "group", "partitions"}, l.GetName()) {
					f.values = append(f.values, l.GetValue())
				}
			}
		}
		all = append(all, f)
	}
	return all
}

func TestEveryMetricThatTheDocsNameExists(t *testing.T) {
	t.Parallel()
	exists := map[string]bool{"klease_topic_failing": true, "klease_topic_failures_total": true} // The command adds these, and its tests look for them.
	for _, f := range families(t) {
		exists[f.name] = true
		for _, part := range []string{"_bucket", "_sum", "_count"} {
			exists[f.name+part] = f.kind == "histogram"
		}
	}
	for _, doc := range []string{"metrics.md", "runbook.md", "alerts.yml", "alerts_test.yml", "dashboard.json"} {
		names := regexp.MustCompile(`\bklease_\w+`).FindAllString(readDoc(t, doc), -1)
		kafkatest.Equal(t, doc+" names metrics", len(names) > 0, true)
		for _, name := range names {
			if !exists[name] {
				t.Errorf("%s names %s, which does not exist", doc, name)
			}
		}
	}
}

func TestEveryMetricIsDocumentedWithItsTypeAndLabels(t *testing.T) {
	t.Parallel()
	doc := readDoc(t, "metrics.md")
	for _, f := range families(t) {
		title := f.name
		if len(f.labels) > 0 {
			title += "{" + strings.Join(f.labels, ",") + "}"
		}
		_, row, found := strings.Cut(doc, fmt.Sprintf("| `%s` | %s |", title, f.kind))
		if !found {
			t.Errorf("metrics.md has no row for the %s %s", f.kind, title)
		}
		row, _, _ = strings.Cut(row, "\n")
		for _, value := range f.values {
			if !strings.Contains(row, "`"+value+"`") {
				t.Errorf("metrics.md does not explain %q of %s", value, title)
			}
		}
	}
}

func TestTheDashboardIsJSONAndShowsEveryMetric(t *testing.T) {
	t.Parallel()
	dashboard := readDoc(t, "dashboard.json")
	kafkatest.Equal(t, "it is JSON", json.Valid([]byte(dashboard)), true)
	for _, f := range families(t) {
		kafkatest.Equal(t, "it shows "+f.name, strings.Contains(dashboard, f.name), true)
	}
}

func TestEveryAlertHasATestAndASectionOfTheRunbook(t *testing.T) {
	t.Parallel()
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readDoc(t, "alerts.yml"), -1)
	kafkatest.Equal(t, "there are alerts", len(alerts) > 0, true)
	tests, runbook := readDoc(t, "alerts_test.yml"), readDoc(t, "runbook.md")
	for _, alert := range alerts {
		kafkatest.Equal(t, alert[1]+" is tested", strings.Contains(tests, "alertname: "+alert[1]), true)
		kafkatest.Equal(t, alert[1]+" is in the runbook", strings.Contains(runbook, "### "+alert[1]), true)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	if out, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "../docs/alerts_test.yml").CombinedOutput(); err != nil {
		t.Fatalf("promtool: %v\n%s", err, out)
	}
}
