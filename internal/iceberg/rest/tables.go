package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

const (
	maxPages = 10_000
	nameHint = "give the topic another table with --table TOPIC=NAME"
)

// loaded is the catalog's answer with a table. That to a commit has no access.
type loaded struct {
	File     string         `json:"metadata-location"`
	Metadata *meta.Metadata `json:"metadata"`
	access
}

func (l *loaded) table(name string) (*meta.Table, error) {
	if l.Metadata == nil {
		return nil, awayf("%w: it has no table", errForeign)
	}
	if err := l.Metadata.Resolve(); err != nil {
		return nil, chain.Permanentf("its metadata cannot be used: %s", quotable(err.Error(), nil))
	}
	return &meta.Table{Metadata: l.Metadata, Name: name, File: l.File}, nil
}

// unfit reports whether a name would mean something else in a path, however it is escaped.
func unfit(name string) bool {
	return strings.Trim(name, ". ") == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) })
}

func tablePath(name string) string { return "/tables/" + escape(name) }

// onTable connects, does something to a table, and says in any error what that was.
func (c *catalog) onTable(ctx context.Context, doing, name string, do func(*session) (*meta.Table, error)) (t *meta.Table, err error) {
	var s *session
	if unfit(name) {
		err = chain.Permanentf("no catalog can take that name; %s", nameHint)
	} else if s, err = c.connect(ctx); err == nil {
		t, err = do(s)
	}
	if err != nil {
		return nil, fmt.Errorf("catalog %s: %s the table %q: %w", c.url, doing, c.namespace+"."+name, err)
	}
	return t, nil
}

// blameName adds the way out to a refusal of the kind that catalogs give for a name that breaks their rules.
func blameName(err error) error {
	if status := refusalIn(err).status; chain.IsPermanent(err) && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) {
		return fmt.Errorf("%w; if it cannot take the name, %s", err, nameHint)
	}
	return err
}

// Load returns a table as it is now, or meta.ErrNoTable.
func (c *catalog) Load(ctx context.Context, name string) (*meta.Table, error) {
	return c.onTable(ctx, "loading", name, func(s *session) (*meta.Table, error) { return c.load(ctx, s, name) })
}

func (c *catalog) load(ctx context.Context, s *session, name string) (*meta.Table, error) {
	answer, err := call[loaded](ctx, c.client, s.request(tablePath(name), nil))
	if refusalIn(err).missing() {
		// Many catalogs give the same answer if it is the namespace that is missing.
		if _, err = c.namespaceProperties(ctx, s); err == nil {
			err = meta.ErrNoTable
		}
		return nil, err
	}
	if err != nil {
		return nil, blameName(err)
	}
	return c.open(ctx, s, name, answer)
}

type creation struct {
	Name       string            `json:"name"`
	Location   string            `json:"location,omitempty"`
	Schema     *ice.Schema       `json:"schema"`
	Spec       ice.PartitionSpec `json:"partition-spec"`
	Staged     bool              `json:"stage-create"` // S3 Tables wants it said
	Properties map[string]string `json:"properties"`
}

// Create makes an empty table, or gives meta.ErrConflict if there is one.
func (c *catalog) Create(ctx context.Context, name string, d meta.Definition) (*meta.Table, error) {
	return c.onTable(ctx, "creating", name, func(s *session) (*meta.Table, error) {
		wanted := creation{Name: name, Schema: d.Schema, Spec: d.Spec, Properties: map[string]string{"format-version": strconv.Itoa(meta.FormatVersion)}}
		maps.Copy(wanted.Properties, d.Properties)
		if c.given["rest.signing-name"] == "glue" { // Glue alone does not choose a location itself.
			properties, err := c.namespaceProperties(ctx, s)
			if err != nil {
				return nil, err
			}
			if parent := properties["location"]; parent != "" {
				wanted.Location = strings.TrimRight(parent, "/") + "/" + name
			}
		}
		body, err := json.Marshal(wanted)
		if err != nil {
			return nil, chain.Permanentf("%w", err)
		}
		answer, err := call[loaded](ctx, c.client, s.request("/tables", body))
		switch refusal := refusalIn(err); {
		case refusal.status == http.StatusConflict:
			return nil, fmt.Errorf("%w (%s)", meta.ErrConflict, refusal.Error())
		case refusal.missing():
			return nil, c.noNamespace(refusal)
		case err != nil:
			return nil, blameName(err)
		}
		return c.open(ctx, s, name, answer)
	})
}

// Names lists the namespace's tables, in order.
func (c *catalog) Names(ctx context.Context) ([]string, error) {
	names, err := c.names(ctx)
	if err != nil {
		return nil, fmt.Errorf("catalog %s: listing the tables of %q: %w", c.url, c.namespace, err)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (c *catalog) names(ctx context.Context) (names []string, _ error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	type page struct {
		Identifiers []struct{ Name string }
		Next        string `json:"next-page-token"`
	}
	query, seen := "", map[string]bool{}
	for !seen[query] && len(seen) < maxPages {
		seen[query] = true
		answer, err := call[page](ctx, c.client, s.request("/tables"+query, nil))
		if refusal := refusalIn(err); refusal.missing() {
			return nil, c.noNamespace(refusal)
		} else if err != nil {
			return nil, err
		}
		for _, table := range answer.Identifiers {
			names = append(names, table.Name)
		}
		if answer.Next == "" {
			return names, nil
		}
		query = "?pageToken=" + escape(answer.Next)
	}
	return nil, errors.New("its pages have no end")
}
