package s3

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const stallTimeout = 20 * time.Second

// A watchedClient ends a request on which no byte moves. The SDK would wait on a
// dead connection for ever, and a deadline for the whole request would break slow links.
type watchedClient struct {
	client  s3.HTTPClient
	timeout time.Duration
}

func (c watchedClient) Do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(c.timeout, func() { cancel(fmt.Errorf("the connection stalled for %v", c.timeout)) })
	moved := func() {
		if ctx.Err() == nil {
			timer.Reset(c.timeout)
		}
	}
	done := func() {
		cancel(nil)
		timer.Stop()
	}

	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = watchedBody{request.Body, moved, func() {}}
	}
	response, err := c.client.Do(request)
	if err != nil {
		done()
		return response, err
	}
	moved()
	response.Body = watchedBody{response.Body, moved, done}
	return response, nil
}

type watchedBody struct {
	body          io.ReadCloser
	moved, closed func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if n > 0 {
		b.moved()
	}
	return n, err
}

func (b watchedBody) Close() error {
	defer b.closed()
	return b.body.Close()
}
