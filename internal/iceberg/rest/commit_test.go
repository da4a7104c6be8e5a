package rest

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/iceberg/meta"
)

func TestACommitMakesAllOfItsChange(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	first := advance(t, c, create(t, c, "t"))
	r.update("t", fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":"main","type":"branch","snapshot-id":%d,"min-snapshots-to-keep":7,"max-snapshot-age-ms":8}`, *first.CurrentID))
	second := advance(t, c, load(t, c, "t"))
	base := advance(t, c, second)

	ch := change(base)
	ch.Schema, ch.LastColumnID, ch.Snapshot.SchemaID = schemaOf(1, "renamed", "b"), 3, new(1)
	ch.Properties, ch.Expire = map[string]string{"p": "é"}, []int64{*first.CurrentID, *second.CurrentID}
	answer, err := c.Commit(t.Context(), base, ch)
	must(t, err)
	if answer.Files != base.Files || answer.File == base.File || *answer.CurrentID != ch.Snapshot.ID {
		t.Errorf("the commit returned %+v", answer)
	}
	got := r.namespace.Table("t").Python(t, `
		m = table.metadata
		print(m.format_version, m.current_snapshot_id, len(m.snapshots), table.schema().column_names, m.last_column_id, m.properties["p"],
			m.properties["made"], m.refs["main"].min_snapshots_to_keep, m.refs["main"].max_snapshot_age_ms, table.spec().fields[0].transform)`)
	if want := fmt.Sprintf("2 %d 2 ['at', 'renamed', 'b'] 3 é here 7 8 day", ch.Snapshot.ID); got != want {
		t.Errorf("PyIceberg sees %s, and not %s", got, want)
	}
}

func TestASnapshotNamesTheOldIDOfASchemaThatComesBack(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	table := create(t, c, "t")
	for _, name := range []string{"b", "a"} {
		ch := change(table)
		ch.Schema, ch.LastColumnID, ch.Snapshot.SchemaID = schemaOf(table.NextSchemaID(), name), 2, new(table.NextSchemaID())
		var err error
		table, err = c.Commit(t.Context(), table, ch)
		must(t, err)
		if table.Schema.Field(1).Name != name || *table.Current().SchemaID != table.SchemaID {
			t.Errorf("the schema is %d, %v, and the snapshot's is %d", table.SchemaID, table.Schema, *table.Current().SchemaID)
		}
	}
}

func TestACommitFailsIfTheTableIsNotAsItWasRead(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	schema := func(last int, more string) string {
		return fmt.Sprintf(`{"action":"add-schema","schema":{"type":"struct","fields":[{"id":1,"name":"at","type":"timestamptz","required":false},`+
			`{"id":%d,"name":"z","type":"long","required":false}]}}%s`, last, more)
	}
	ref := func(name, kind string, id int64) string {
		return fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":%q,"type":%q,"snapshot-id":%d}`, name, kind, id)
	}
	drop := func(b *meta.Table) { r.direct(http.MethodDelete, "/"+r.namespace.Name+"/tables/"+b.Name, "") }
	// Each rival leaves the sequence number alone where it can, so that only a requirement can catch it.
	for name, test := range map[string]struct {
		commits int
		rival   func(base *meta.Table)
		says    string
	}{
		"first":    {0, func(b *meta.Table) { advance(t, c, b) }, "main was created"},
		"later":    {1, func(b *meta.Table) { advance(t, c, b) }, "main has changed"},
		"rollback": {2, func(b *meta.Table) { r.update(b.Name, ref("main", "branch", b.Snapshots[0].ID)) }, "main has changed"},
		"rename":   {1, func(b *meta.Table) { r.update(b.Name, schema(2, `,{"action":"set-current-schema","schema-id":-1}`)) }, "current schema"},
		"field":    {1, func(b *meta.Table) { r.update(b.Name, schema(3, "")) }, "last assigned field"},
		"layout": {1, func(b *meta.Table) {
			r.update(b.Name, `{"action":"add-spec","spec":{"spec-id":1,"fields":[]}},{"action":"set-default-spec","spec-id":-1}`)
		}, "partition spec"},
		"branch": {1, func(b *meta.Table) {
			r.update(b.Name, fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"snapshot-id":1,"parent-snapshot-id":%d,"sequence-number":2,"timestamp-ms":%d,`+
				`"manifest-list":"s3://b/l","summary":{"operation":"append"}}},%s`, *b.CurrentID, b.LastUpdated, ref("side", "branch", 1)))
		}, "sequence number"},
		"dropped":  {1, drop, "does not exist"},
		"replaced": {0, func(b *meta.Table) { drop(b); create(t, c, b.Name) }, "UUID"},
	} {
		base := create(t, c, name)
		for range test.commits {
			base = advance(t, c, base)
		}
		test.rival(base)
		mustBe(t, errorOf(c.Commit(t.Context(), base, change(base))), conflict, test.says)
	}

	old := advance(t, c, create(t, c, "tag"))
	base := advance(t, c, old)
	r.update("tag", ref("kept", "tag", *base.CurrentID))
	base = load(t, c, "tag")
	r.update("tag", ref("kept", "tag", *old.CurrentID))
	ch := change(base)
	ch.Expire = []int64{*old.CurrentID}
	mustBe(t, errorOf(c.Commit(t.Context(), base, ch)), conflict, "kept has changed")
}

func TestEightWritersLoseNoCommit(t *testing.T) {
	r := newRig(t)
	const writers, each = 8, 3
	var group errgroup.Group
	for range writers {
		c := r.open(nil)
		group.Go(func() error {
			if _, err := c.Create(t.Context(), "t", definition()); err != nil && !errors.Is(err, meta.ErrConflict) {
				return err
			}
			for done := 0; done < each; {
				base, err := c.Load(t.Context(), "t")
				if err != nil {
					return err
				}
				ch := change(base)
				ch.Properties = map[string]string{"count": strconv.FormatInt(base.Number("count", 0)+1, 10)}
				if _, err = c.Commit(t.Context(), base, ch); err == nil {
					done++
				} else if !errors.Is(err, meta.ErrConflict) {
					return err
				}
			}
			return nil
		})
	}
	must(t, group.Wait())
	if table := load(t, r.open(nil), "t"); table.Number("count", 0) != writers*each || len(table.Snapshots) != writers*each {
		t.Errorf("the count is %d, in %d snapshots", table.Number("count", 0), len(table.Snapshots))
	}
}

func TestACommitWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	r := newRig(t)
	c := r.open(nil)
	base := create(t, c, "t")
	for _, lose := range []func(http.ResponseWriter, *http.Request){
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusGatewayTimeout, "") },
		func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusOK) },
		func(w http.ResponseWriter, q *http.Request) {
			http.Redirect(w, q, q.URL.Path, http.StatusTemporaryRedirect)
		},
	} {
		r.set(func(w http.ResponseWriter, q *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), q)
			lose(w, q)
		})
		ch := change(base)
		mustBe(t, errorOf(c.Commit(t.Context(), base, ch)), away)
		sent := r.count("")
		r.set(nil)
		if base = load(t, c, "t"); sent != 1 || *base.CurrentID != ch.Snapshot.ID {
			t.Errorf("the commit was sent %d times, and the table is at %d", sent, *base.CurrentID)
		}
	}
}
