package kafkatest

import (
	"flag"
	"runtime"
	"strconv"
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
