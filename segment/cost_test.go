package segment_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/klease-io/klease/internal/storage/layout"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/internal/testing/s3test"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/s3"
)

type countingClient struct {
	awss3.HTTPClient
	requests *atomic.Int64
}

func (c countingClient) Do(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.HTTPClient.Do(r)
}

func TestFindingAChainsEndOnS3CostsTheSameHoweverLongItIs(t *testing.T) {
	t.Parallel()
	cost := func(segments int64) (cold, warm int64) {
		var requests atomic.Int64
		client := s3test.Client(t, func(o *awss3.Options) {
			if o.HTTPClient == nil {
				o.HTTPClient = http.DefaultClient
			}
			o.HTTPClient = countingClient{o.HTTPClient, &requests}
		})
		s := &site{Topic: kt.Start(t).NewTopic(1), t: t}
		var err error
		s.store, err = s3.New(t.Context(), client, "s3://"+s3test.Bucket(t))
		kt.Must(t, err)

		// Only the last segment is ever opened, so those before it can be names alone.
		s.Produce(int(segments), 0)
		p := kt.NewProcess(t)
		s.mustRun(s.builder(p.Pool, segment.Config{}), segment.Assignment{MaxRecords: segments - 1})
		s.mustRun(s.builder(p.Pool, segment.Config{}), segment.Assignment{MaxRecords: 1})
		var fill errgroup.Group
		fill.SetLimit(8)
		for start := int64(1); start < segments-1; start++ {
			fill.Go(func() error {
				name := layout.Place{Topic: s.Key.Topic, Start: start, Extension: ".parquet"}.Name()
				return s.store.Create(t.Context(), name, func(io.Writer) error { return nil })
			})
		}
		kt.Must(t, fill.Wait())

		b := s.builder(p.Pool, segment.Config{})
		count := func() int64 {
			before := requests.Load()
			s.mustRun(b, segment.Assignment{StopAtEnd: true})
			return requests.Load() - before
		}
		return count(), count()
	}
	shortCold, shortWarm := cost(10)
	longCold, longWarm := cost(10_000)
	t.Logf("requests for an assignment with nothing to do: %d cold and %d warm with 10 segments, %d and %d with 10,000", shortCold, shortWarm, longCold, longWarm)
	kt.Equal(t, "warm requests", longWarm, shortWarm)
}
