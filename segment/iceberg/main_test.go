package iceberg_test

import (
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestMain(m *testing.M) {
	kt.WaitTogether()
	m.Run()
}
