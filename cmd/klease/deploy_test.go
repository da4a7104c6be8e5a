//go:build linux

package main

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

var dockerfile = flag.Bool("dockerfile", false, "test the manifest on the program that the Dockerfile's command builds, which takes minutes")

type probe struct {
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

// A manifest is as much of deploy/kubernetes.yaml as a process can be held against.
type manifest struct {
	Spec struct {
		Template struct {
			Spec struct {
				Security struct {
					User  uint32 `yaml:"runAsUser"`
					Group uint32 `yaml:"runAsGroup"`
				} `yaml:"securityContext"`
				Containers []struct {
					Args      []string
					Env       []struct{ Name, Value string }
					Startup   probe `yaml:"startupProbe"`
					Liveness  probe `yaml:"livenessProbe"`
					Readiness probe `yaml:"readinessProbe"`
					Resources struct{ Limits struct{ Memory string } }
					Mounts    []struct {
						Path string `yaml:"mountPath"`
					} `yaml:"volumeMounts"`
				}
			}
		}
	}
}

// image returns a folder that any user may write to, and the command in it.
func image(t *testing.T) (dir, program string) {
	dir, err := os.MkdirTemp("", "klease-image-") //nolint:usetesting // Only its owner can reach a t.TempDir.
	kt.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	kt.Must(t, os.Chmod(dir, 0o777))
	program = filepath.Join(dir, "klease")
	if !*dockerfile {
		tool(t, "", "install", "-m", "755", os.Args[0], program)
		return dir, program
	}
	text, err := os.ReadFile("../../Dockerfile")
	kt.Must(t, err)
	command := regexp.MustCompile(`(?m)^RUN (.*go build.*)`).FindStringSubmatch(string(text))[1]
	build := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(command, "-o klease", "-o "+program, 1))
	build.Dir, build.Stderr = "../..", os.Stderr
	kt.Must(t, build.Run())
	return dir, program
}

func TestTheManifestsContainerStoresAnswersItsProbesAndStops(t *testing.T) {
	t.Parallel()
	var m manifest
	text, err := os.ReadFile("../../deploy/kubernetes.yaml")
	kt.Must(t, errors.Join(err, yaml.Unmarshal(text, &m)))
	pod := m.Spec.Template.Spec
	container := pod.Containers[0]
	dir, program := image(t)

	topic, out := kt.Start(t).NewTopic(2), filepath.Join(dir, "out")
	if os.Getenv("KLEASE_TEST_S3") != "" {
		out = way{t, "run", true}.newOut()
	}
	topic.Produce(50, 0, 1)
	here := strings.NewReplacer("kafka:9092", topic.Addrs, "=orders", "="+topic.Key.Topic, "=lake", "="+topic.Key.Group,
		"s3://your-bucket/lake", out, container.Mounts[0].Path+"\n", filepath.Join(dir, "spill")+"\n", ":9464", "127.0.0.1:0")
	args := strings.Split(here.Replace(strings.Join(container.Args, "\n")), "\n")

	memory, err := humanize.ParseBytes(regexp.MustCompile(`--memory=(\S+)`).FindStringSubmatch(strings.Join(args, " "))[1])
	limit, limitErr := humanize.ParseBytes(container.Resources.Limits.Memory)
	kt.Must(t, errors.Join(err, limitErr))
	kt.Equal(t, "the memory limit", limit, memory+256<<20)

	p := newProcess(t, program, args...)
	p.Dir, p.Env = "/", append(p.Env, "HOME=/", "TMPDIR=/nowhere") // Its root is read-only.
	for _, v := range container.Env {
		p.Env = append(p.Env, v.Name+"="+v.Value)
	}
	if os.Getuid() == 0 { // Anyone else is not root already.
		p.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: pod.Security.User, Gid: pod.Security.Group}}
	}
	p.start()
	p.awaitPage(container.Startup.HTTPGet.Path, "ok")
	p.awaitPage(container.Readiness.HTTPGet.Path, "ready")
	p.awaitPage("/metrics", "klease_rows_read_total 100")
	p.awaitPage(container.Liveness.HTTPGet.Path, "ok")
	kt.Must(t, p.Process.Signal(syscall.SIGTERM))
	p.exits(0)
	kt.Equal(t, "the group's members", len(topic.Members()), 0)
	launch(t, "verify", out, "-b", topic.Addrs).exits(0, "ok: 100 rows")
}
