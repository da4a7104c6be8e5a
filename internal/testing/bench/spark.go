package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const working = "s without Spark's start"

// spark races the command against Spark Structured Streaming, raw and typed. It is run by hand, on Apache Kafka.
func (b *bench) spark(ctx context.Context) error {
	home, err := installSpark(ctx)
	if err != nil {
		return err
	}
	t, err := b.topic(ctx, 200, 4_000_000)
	if err != nil {
		return err
	}
	return withCommand(ctx, func(c command) error {
		typed, err := c.eventFlags()
		if err != nil {
			return err
		}
		// This warms the broker. Spark has nothing to gain from a round of its own, as each has a new JVM.
		if _, err := b.store(ctx, c, t); err != nil {
			return err
		}
		title := fmt.Sprintf("Beside Spark, %d orders of %s", t.records, t)
		fmt.Fprintln(os.Stderr, title)
		r := results{}
		for _, format := range []struct {
			name  string
			flags []string
			floor float64
		}{{"raw", nil, 8}, {"typed", typed, 10}} {
			ours, theirs := format.name+", klease", format.name+", Spark"
			for range b.rounds {
				klease, spark, err := b.sparkRound(ctx, home, c, t, format.name, format.flags)
				if err != nil {
					return fmt.Errorf("%s: %w", format.name, err)
				}
				r.add(ours, klease)
				r.add(theirs, spark)
			}
			b.report.add("Spark, "+format.name+": its rate, not counting its start", r.median(theirs, working), r.median(ours, seconds), format.floor)
			b.report.add("Spark, "+format.name+": its CPU", r.median(theirs, cpuSeconds), r.median(ours, cpuSeconds), 0)
		}
		r.print(title)
		return nil
	})
}

// sparkRound has each of them store t, and DuckDB compare their rows.
func (b *bench) sparkRound(ctx context.Context, home sparkHome, c command, t *topic, format string, flags []string) (klease, spark figures, err error) {
	if klease, err = b.store(ctx, c, t, flags...); err != nil {
		return nil, nil, fmt.Errorf("klease: %w", err)
	}
	dir := filepath.Join(c.dir, "spark")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	var answer bytes.Buffer
	job := home.submit(ctx, "spark/job.py", strings.Join(b.brokers, ","), t.name, format, dir)
	job.Stdout = &answer
	if spark, err = runChild(job); err == nil {
		spark[working], err = strconv.ParseFloat(strings.TrimSpace(answer.String()), 64)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("running Spark: %w", err)
	}
	return klease, spark, runTool(ctx, home.bin("python"), "spark/same_rows.py", c.out(), filepath.Join(dir, "rows"), fmt.Sprint(t.records))
}

// A sparkHome is a Python environment with pyspark, and with the Kafka connector in its folder "connector".
type sparkHome string

// installSpark needs Python, Java 17 and Maven. Neither pip nor Maven fetches what it has already.
func installSpark(ctx context.Context) (sparkHome, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	home := sparkHome(filepath.Join(cache, "klease-test", "spark-4.3.0"))
	for _, step := range [][]string{
		{"python3", "-m", "venv", string(home)},
		{home.bin("pip"), "install", "-q", "--disable-pip-version-check", "-r", "spark/requirements.txt"},
		{
			"mvn", "-B", "-q", "-f", "spark/pom.xml", "dependency:copy-dependencies", "-DoutputDirectory=" + home.connector(),
			"-DincludeArtifactIds=spark-sql-kafka-0-10_2.13,spark-token-provider-kafka-0-10_2.13,kafka-clients,commons-pool2", // pyspark has the rest
		},
	} {
		if err := runTool(ctx, step[0], step[1:]...); err != nil {
			return "", fmt.Errorf("installing Spark: %w", err)
		}
	}
	return home, nil
}

func (h sparkHome) bin(name string) string { return filepath.Join(string(h), "bin", name) }

func (h sparkHome) connector() string { return filepath.Join(string(h), "connector") }

// submit returns a process that becomes Spark's JVM. The Python that drives it is its child, whose memory is not counted.
func (h sparkHome) submit(ctx context.Context, job ...string) *exec.Cmd {
	args := []string{"--master", "local[2]", "--driver-class-path", filepath.Join(h.connector(), "*"), "--driver-java-options", "-Dlog4j2.configurationFile=spark/log4j2.properties"}
	cmd := exec.CommandContext(ctx, h.bin("spark-submit"), append(args, job...)...)
	cmd.Env = append(os.Environ(), "PYSPARK_PYTHON="+h.bin("python"), "PYSPARK_DRIVER_PYTHON="+h.bin("python"), "SPARK_LOCAL_IP=127.0.0.1")
	return cmd
}

func runTool(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(program), err, out)
	}
	return nil
}
