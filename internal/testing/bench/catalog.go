package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"
)

// A namespace is a new one in the test services' Iceberg REST catalog, which keeps its tables in MinIO.
type namespace struct{ catalog, name string }

func haveCatalog() bool { return os.Getenv("KLEASE_TEST_CATALOG") != "" }

// ifCatalog is withNamespace for a measure that is worth taking without a catalog too.
func ifCatalog(ctx context.Context, work func(namespace) error) error {
	if !haveCatalog() {
		fmt.Fprintln(os.Stderr, "The REST catalog is left out, since KLEASE_TEST_CATALOG is not set")
		return nil
	}
	return withNamespace(ctx, work)
}

// withNamespace drops the namespace after work, with its tables and their files.
func withNamespace(ctx context.Context, work func(namespace) error) (err error) {
	n := namespace{os.Getenv("KLEASE_TEST_CATALOG"), fmt.Sprint("bench", time.Now().UnixNano())}
	if err := call(ctx, http.MethodPost, n.catalog+"/v1/namespaces", map[string][]string{"namespace": {n.name}}, nil); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.drop(context.WithoutCancel(ctx))) }()
	return work(n)
}

func (n namespace) url() string { return n.catalog + "/v1/namespaces/" + n.name }

func (n namespace) drop(ctx context.Context) error {
	var tables struct{ Identifiers []struct{ Name string } }
	err := call(ctx, http.MethodGet, n.url()+"/tables", nil, &tables)
	for _, table := range tables.Identifiers {
		err = errors.Join(err, call(ctx, http.MethodDelete, n.url()+"/tables/"+table.Name+"?purgeRequested=true", nil, nil))
	}
	return errors.Join(err, call(ctx, http.MethodDelete, n.url(), nil, nil))
}

// rows returns how many the table's current snapshot says that it has.
func (n namespace) rows(ctx context.Context, table string) (int, error) {
	var answer struct {
		Metadata struct {
			Snapshots []struct{ Summary map[string]string }
		}
	}
	// This leaves out every snapshot but the current one.
	if err := call(ctx, http.MethodGet, n.url()+"/tables/"+table+"?snapshots=refs", nil, &answer); err != nil || len(answer.Metadata.Snapshots) == 0 {
		return 0, err
	}
	return strconv.Atoi(answer.Metadata.Snapshots[0].Summary["total-records"])
}

// call sends request as JSON, and reads the JSON that comes back into answer. Either may be nil.
func call(ctx context.Context, method, url string, request, answer any) (err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	body, err = io.ReadAll(resp.Body)
	switch err := errors.Join(err, resp.Body.Close()); {
	case err != nil:
		return err
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %.1000s", method, url, resp.Status, body)
	case answer == nil:
		return nil
	}
	return json.Unmarshal(body, answer)
}
