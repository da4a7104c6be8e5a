package main

import (
	"context"
	"os"
	"path/filepath"
)

// event is the shape of the records that events makes.
var event = field{kind: "record", fields: []field{
	{name: "order", kind: "string"}, {name: "customer", kind: "string"}, {name: "channel", kind: "string"},
	{name: "lines", kind: "array", fields: []field{{name: "product", kind: "string"}, {name: "count", kind: "long"}, {name: "cents", kind: "long"}}},
	{name: "trace", kind: "string"},
}}

// eventFlags are for typed columns of events, which carry no schema ID.
func (c command) eventFlags() ([]string, error) {
	file, err := c.eventSchema()
	return typedFlags("--schema", file), err
}

// eventTableFlags are for the same columns in an Iceberg table.
func (c command) eventTableFlags() ([]string, error) {
	file, err := c.eventSchema()
	return []string{"--format", "iceberg", "--on-undecodable", "stop", "--schema", file}, err
}

func (c command) eventSchema() (file string, _ error) {
	file = filepath.Join(c.dir, "event.json")
	return file, os.WriteFile(file, []byte(event.jsonSchema()), 0o600)
}

// typedCost runs the command on topics of JSON, raw and typed.
func (b *bench) typedCost(ctx context.Context) error {
	const records = 2_400_000
	return withCommand(ctx, func(c command) error {
		t, err := b.topic(ctx, 200, records)
		if err != nil {
			return err
		}
		flags, err := c.eventFlags()
		if err != nil {
			return err
		}
		if err := b.raceRaw(ctx, "orders of 200 B", c, t, flags); err != nil {
			return err
		}

		json := jsonCodec(order)
		values, err := json.samples(order, 50_021)
		if err != nil {
			return err
		}
		registry := json.register()
		defer registry.Close()
		return b.withValues(ctx, values, records, func(t *topic) error {
			return b.raceRaw(ctx, "nested orders with a registry", c, t, typedFlags("-r", registry.URL()))
		})
	})
}

func (b *bench) raceRaw(ctx context.Context, what string, c command, t *topic, typed []string) error {
	with := func(flags ...string) func(context.Context) (figures, error) {
		return func(ctx context.Context) (figures, error) {
			f, err := b.store(ctx, c, t, flags...)
			return perMillion(f, t.records), err
		}
	}
	title := "The command on JSON, " + what
	r, err := b.race(ctx, title, contender{"raw", with()}, contender{"typed", with(typed...)})
	b.report.add(title+": CPU of a raw run against a typed one", r.median("raw", cpu), r.median("typed", cpu), 0.5)
	return err
}
