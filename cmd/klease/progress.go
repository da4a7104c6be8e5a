package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// showProgress reports rows and segments until stop is called: on a live line on a terminal, and
// otherwise in a log line every ten seconds while they change. The last line has the message ended.
func (a *app) showProgress(doing, ended string, count func() (rows, segments int64)) (stop func()) {
	every := 10 * time.Second
	if a.console.live {
		every = 500 * time.Millisecond
	}
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(every)
		defer ticker.Stop()
		var lastRows, lastSegments int64
		report := func(message string, took time.Duration) {
			rows, segments := count()
			rate := int64(float64(rows-lastRows) / took.Seconds())
			if a.console.live {
				a.console.show(fmt.Sprintf("%s rows  %s rows/s  %s segments", humanize.Comma(rows), humanize.Comma(rate), humanize.Comma(segments)))
			} else if rows != lastRows || segments != lastSegments {
				a.log.Info(message, "rows", rows, "rows_per_second", rate, "segments", segments)
			}
			lastRows, lastSegments = rows, segments
		}
		for last := time.Now(); ; last = time.Now() {
			select {
			case <-ticker.C:
				report(doing, time.Since(last))
			case <-done:
				report(ended, max(time.Since(last), time.Millisecond))
				a.console.show("")
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}
