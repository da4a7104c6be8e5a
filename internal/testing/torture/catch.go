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
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/testing/torture/check"
)

// plantsAtOnce is more than the cores, since a run mostly waits.
const plantsAtOnce = 4

func catchPlants(ctx context.Context, o options) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(plants(), func(p plant) bool { return !strings.Contains(p.name, o.plant) || p.slow && o.plant == "" })
	if len(chosen) == 0 {
		return fmt.Errorf("no planted bug has %q in its name", o.plant)
	}
	fmt.Printf("seed %d\n", o.seed)
	all, ctx := errgroup.WithContext(ctx)
	ports := make(chan int, plantsAtOnce)
	for i := range plantsAtOnce {
		ports <- o.port + 40*i
	}
	for _, p := range chosen {
		o := o
		o.port = <-ports
		all.Go(func() error {
			defer func() { ports <- o.port }()
			dir, err := os.MkdirTemp("", "klease-torture-")
			if err != nil {
				return err
			}
			how, err := p.catch(ctx, o, root, dir)
			if err != nil {
				return fmt.Errorf("%s: %w; the files are in %s", p.name, err, dir)
			}
			fmt.Printf("caught %s\n    %s\n", p.name, how)
			return os.RemoveAll(dir)
		})
	}
	return all.Wait()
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
		program, source := &o.program, "./internal/testing/torture"
		if p.inCommand {
			program, source = &o.klease, "./cmd/klease"
		}
		*program = filepath.Join(dir, "planted")
		if _, err := p.goWithBug(ctx, root, dir, "build", "-ldflags=-s", "-o", *program, source); err != nil {
			return "", err
		}
	}
	o.overwrite, o.calmCluster, o.drain = p.overwrite, true, 10*time.Second
	if p.under != nil {
		p.under(&o)
	}
	// The seed fixes the random choices and not the timing, so a short run that misses the bug is followed by longer ones.
	for _, o.duration = range []time.Duration{8 * time.Second, 20 * time.Second, time.Minute} {
		files := filepath.Join(dir, o.duration.String())
		if err := os.Mkdir(files, 0o750); err != nil {
			return "", err
		}
		evidence, err := runTrial(ctx, o, files)
		if err != nil {
			return "", err
		}
		r := check.Run(evidence)
		for _, rule := range []check.Rule{p.rule, p.or} {
			// Workers that did not finish leave records out of the files, whatever the bug.
			doubtful := rule == check.ExactlyOnce && len(evidence.Behind) > 0 && r.Broken[check.Chain] == 0
			if r.Broken[rule] > 0 && !doubtful {
				return fmt.Sprintf("%s, %d times in %v: %s", rule, r.Broken[rule], o.duration, r.Examples[rule][0]), nil
			}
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
