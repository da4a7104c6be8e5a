package kafkatest

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// WaitTogether is for the TestMain of a package whose tests mostly wait for brokers. It raises the default of
// go test's -parallel, which is the number of cores. A -parallel on the command line still wins.
func WaitTogether() {
	tests := 32
	if Real() {
		tests = 8 // They share one broker.
	}
	if err := flag.Set("test.parallel", strconv.Itoa(max(tests, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}

func full() bool { return os.Getenv("KLEASE_TEST_FULL") != "" }

// Sized returns large if KLEASE_TEST_FULL is set, and otherwise small, so that a plain go test is soon done.
func Sized(small, large int) int {
	if full() {
		return large
	}
	return small
}

// Long skips a test unless KLEASE_TEST_FULL is set.
func Long(t testing.TB) {
	if !full() {
		t.Skip("it takes long; set KLEASE_TEST_FULL=1")
	}
}
