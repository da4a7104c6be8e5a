package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
	"github.com/klease-io/klease/internal/iceberg/meta"
)

type commit struct {
	Identifier struct {
		Namespace []string `json:"namespace"`
		Name      string   `json:"name"`
	} `json:"identifier"`
	Requirements []requirement `json:"requirements"`
	Updates      []update      `json:"updates"`
}

// A requirement has the fields that its Type needs, and no others.
type requirement struct {
	Type         string `json:"type"`
	UUID         string `json:"uuid,omitzero"`
	SchemaID     *int   `json:"current-schema-id,omitzero"`
	LastColumnID *int   `json:"last-assigned-field-id,omitzero"`
	SpecID       *int   `json:"default-spec-id,omitzero"`
	*refAt
}

type refAt struct {
	Ref      string `json:"ref"`
	Snapshot *int64 `json:"snapshot-id"` // null says that there must be no such ref
}

// An update has the fields that its Action needs, and no others.
type update struct {
	Action       string            `json:"action"`
	Schema       *ice.Schema       `json:"schema,omitzero"`
	LastColumnID int               `json:"last-column-id,omitzero"`
	SchemaID     *int              `json:"schema-id,omitzero"`
	Added        *meta.Snapshot    `json:"snapshot,omitzero"`
	Properties   map[string]string `json:"updates,omitzero"`
	Expired      []int64           `json:"snapshot-ids,omitzero"`
	RefName      string            `json:"ref-name,omitzero"`
	*meta.Ref
}

// Commit changes the table only if it is still as in base. The table that it returns may have later commits too.
func (c *catalog) Commit(ctx context.Context, base *meta.Table, change meta.Change) (*meta.Table, error) {
	return c.onTable(ctx, "committing to", base.Name, func(s *session) (*meta.Table, error) {
		wanted := commit{Requirements: requirements(base, change), Updates: updates(base, change)}
		wanted.Identifier.Namespace, wanted.Identifier.Name = c.levels(), base.Name
		body, err := json.Marshal(wanted)
		if err != nil {
			return nil, chain.Permanentf("%w", err)
		}
		answer, err := send[loaded](ctx, c.client, s.request(tablePath(base.Name), body))
		refusal := refusalIn(err)
		refusedBefore := c.noteLogin(base.Name, refusal.wantsLogin())
		switch {
		case refusal.isConflict():
			return nil, fmt.Errorf("%w (%s)", meta.ErrConflict, refusal.Error())
		case refusal.wantsLogin() && c.client.login.renews() && !refusedBefore:
			return nil, awayf("it refused the token (%s), so the next commit has a new one", refusal.Error())
		case err != nil:
			return nil, err
		}
		t, err := answer.table(base.Name)
		if err != nil {
			return nil, err
		}
		if t.Location != base.Location {
			return c.load(ctx, s, base.Name)
		}
		t.Files = base.Files
		return t, nil
	})
}

// CheckRights sends a commit that changes nothing. Only a denial is an error, since a catalog need not take such a commit.
func (c *catalog) CheckRights(ctx context.Context, t *meta.Table) error {
	_, err := c.onTable(ctx, "committing to", t.Name, func(s *session) (*meta.Table, error) {
		empty := commit{Requirements: requirements(t, meta.Change{})[:1], Updates: []update{}}
		empty.Identifier.Namespace, empty.Identifier.Name = c.levels(), t.Name
		body, _ := json.Marshal(empty) // It has only strings.
		if _, err := send[struct{}](ctx, c.client, s.request(tablePath(t.Name), body)); refusalIn(err).status == http.StatusForbidden {
			return nil, err
		}
		return t, nil
	})
	return err
}

// isConflict reports whether a commit was refused because the table has changed, or is gone.
func (r refusal) isConflict() bool {
	// A commit to another branch uses up a sequence number, which no requirement covers. Older servers then say 400.
	return r.status == http.StatusConflict || r.missing() ||
		r.status == http.StatusBadRequest && strings.Contains(r.said, "older than last sequence number")
}

// noteLogin records whether a table's commit was refused for its token, and returns the same of the one before.
func (c *catalog) noteLogin(name string, refused bool) (before bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, c.loginRefused[name] = c.loginRefused[name], refused
	return before
}

func requirements(base *meta.Table, change meta.Change) []requirement {
	all := []requirement{
		{Type: "assert-table-uuid", UUID: base.UUID},
		{Type: "assert-ref-snapshot-id", refAt: &refAt{meta.Main, base.CurrentID}},
		{Type: "assert-current-schema-id", SchemaID: &base.SchemaID},
		{Type: "assert-last-assigned-field-id", LastColumnID: &base.LastColumnID},
		{Type: "assert-default-spec-id", SpecID: &base.SpecID},
	}
	// A catalog drops a tag or a branch with its snapshot, so none may have moved to one that expires.
	for _, name := range slices.Sorted(maps.Keys(base.Refs)) {
		if name != meta.Main && len(change.Expire) > 0 {
			all = append(all, requirement{Type: "assert-ref-snapshot-id", refAt: &refAt{name, new(base.Refs[name].Snapshot)}})
		}
	}
	return all
}

func updates(base *meta.Table, change meta.Change) (all []update) {
	snapshot := *change.Snapshot
	if change.Schema != nil {
		// A catalog gives a schema that the table has had before its old ID, which the snapshot must name.
		id, had := earlierID(base, change.Schema)
		if had {
			snapshot.SchemaID = &id
		} else {
			id = -1 // the one that was just added
			all = append(all, update{Action: "add-schema", Schema: change.Schema, LastColumnID: max(change.LastColumnID, base.LastColumnID)})
		}
		all = append(all, update{Action: "set-current-schema", SchemaID: &id})
	}
	all = append(all,
		update{Action: "add-snapshot", Added: &snapshot},
		update{Action: "set-snapshot-ref", RefName: meta.Main, Ref: new(base.MainAt(snapshot.ID))})
	if len(change.Properties) > 0 {
		all = append(all, update{Action: "set-properties", Properties: change.Properties})
	}
	for _, id := range change.Expire { // Older servers take only one in each update.
		all = append(all, update{Action: "remove-snapshots", Expired: []int64{id}})
	}
	return all
}

func earlierID(base *meta.Table, schema *ice.Schema) (id int, had bool) {
	for _, text := range base.Schemas {
		if earlier := new(ice.Schema); json.Unmarshal(text, earlier) == nil && earlier.Equals(schema) {
			return earlier.ID, true
		}
	}
	return 0, false
}
