package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/klease-io/klease/internal/testing/torture/check"
)

// A plant is a bug that the checks must catch. The product has no hook for it: it is a patched
// copy of one source file, or a wrapped Store.
type plant struct {
	name      string
	file      string // from the module's root
	edits     []edit
	overwrite bool

	// rule must be broken. With none, the directory store's power-loss test must fail instead.
	rule check.Rule
}

type edit struct{ from, to string }

func plants() []plant {
	return []plant{{
		name: "no rewind on release", rule: check.NoSkip, file: "internal/consumer/lease.go",
		edits: []edit{{"c.rewindLocked(p, cause)", "if p.claim != nil { p.claim.life.fire(cause); p.claim = nil }"}},
	}, {
		// The marks of partitions that have moved on go out with every later commit.
		name: "a stale commit", rule: check.CommitRises, file: "internal/consumer/commit.go",
		edits: []edit{
			{"type commitState struct {", "type commitState struct {\nsent map[int32]kgo.EpochOffset"},
			{"marks := map[int32]kgo.EpochOffset{}", "if c.commits.sent == nil { c.commits.sent = map[int32]kgo.EpochOffset{} }\nmarks := c.commits.sent"},
			{"c.confirmLocked(c.parts[id], offset, began)", "if p := c.parts[id]; p != nil && p.pending { c.confirmLocked(p, offset, began) }"},
		},
	}, {
		name: "a mark before the publish", rule: check.CommitStored, file: "segment/publish.go",
		edits: []edit{{"winner, err := r.archive.publish(", "_ = claim.Mark(d.info.Start, d.info.End)\nr.inner.CommitSoon()\nwinner, err := r.archive.publish("}},
	}, {
		name: "an overwriting store", rule: check.ExactlyOnce, overwrite: true,
	}, {
		name: "a missing folder sync", file: "internal/storage/dirstore/dirstore.go",
		edits: []edit{{"if err := s.syncFolders(name); err != nil {", "if err := error(nil); err != nil {"}},
	}}
}

func catchPlants(ctx context.Context, o options) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("seed %d\n", o.seed)
	for _, p := range plants() {
		dir, err := os.MkdirTemp("", "klease-torture-")
		if err != nil {
			return err
		}
		how, err := p.catch(ctx, o, root, dir)
		if err != nil {
			return fmt.Errorf("%s: %w; the files are in %s", p.name, err, dir)
		}
		fmt.Printf("caught %s\n    %s\n", p.name, how)
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}

// patched returns the plant's file with the bug in it.
func (p plant) patched(root string) (string, error) {
	data, err := os.ReadFile(filepath.Join(root, p.file))
	if err != nil {
		return "", err
	}
	source := string(data)
	for _, e := range p.edits {
		if n := strings.Count(source, e.from); n != 1 {
			return "", fmt.Errorf("%s has %q %d times and not once; bring internal/testing/torture/plants.go up to date", p.file, e.from, n)
		}
		source = strings.Replace(source, e.from, e.to, 1)
	}
	return source, nil
}

// goWithBug runs the go command on the patched source.
func (p plant) goWithBug(ctx context.Context, root, dir, verb string, args ...string) ([]byte, error) {
	source, err := p.patched(root)
	if err != nil {
		return nil, err
	}
	copied, overlay := filepath.Join(dir, "patched.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, p.file): copied}})
	if err := errors.Join(err, os.WriteFile(copied, []byte(source), 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "go", append([]string{verb, "-overlay", overlay}, args...)...)
	cmd.Dir = root
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %s: %w\n%s", verb, err, out)
	}
	return out, err
}

// catch returns what the check said of the bug.
func (p plant) catch(ctx context.Context, o options, root, dir string) (string, error) {
	if p.rule == "" {
		return p.catchByPowerLoss(ctx, root, dir)
	}
	if p.file != "" {
		o.program = filepath.Join(dir, "worker")
		if _, err := p.goWithBug(ctx, root, dir, "build", "-ldflags=-s", "-o", o.program, "./internal/testing/torture"); err != nil {
			return "", err
		}
	}
	o.overwrite, o.calmCluster, o.drain = p.overwrite, true, 10*time.Second
	// The seed fixes the choices and not the timing, so a short run that misses gets longer ones after it.
	for _, o.duration = range []time.Duration{8 * time.Second, 20 * time.Second, time.Minute} {
		files := filepath.Join(dir, o.duration.String())
		if err := os.Mkdir(files, 0o750); err != nil {
			return "", err
		}
		evidence, err := runTrial(ctx, o, files)
		if err != nil {
			return "", err
		}
		// Workers that did not finish leave records out of the files, whatever the store does.
		if r := check.Run(evidence); r.Broken[p.rule] > 0 && (p.rule != check.ExactlyOnce || r.Broken[check.Chain] > 0) {
			return fmt.Sprintf("%s, %d times in %v: %s", p.rule, r.Broken[p.rule], o.duration, r.Examples[p.rule][0]), nil
		}
	}
	return "", fmt.Errorf("it was not caught by %s", p.rule)
}

func (p plant) catchByPowerLoss(ctx context.Context, root, dir string) (string, error) {
	const test = "TestPowerLossBreaksNoPromise"
	out, err := p.goWithBug(ctx, root, dir, "test", "-count=1", "-vet=off", "-run", "^"+test+"$", "./internal/storage/dirstore")
	if said := regexp.MustCompile(`\S+ was promised as .*`).Find(out); err != nil && said != nil {
		return fmt.Sprintf("%s: %s", test, said), nil
	}
	return "", errors.Join(fmt.Errorf("it was not caught by %s", test), err)
}
