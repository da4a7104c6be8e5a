package verify

import (
	"math/rand/v2"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestASetTakesOffsetsInAnyOrderAndKeepsNoBitsForAFullBlock(t *testing.T) {
	const first, n = 5*blockSize - 3, 3 * blockSize
	var s set
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		if offset := int64(first + i); s.has(offset) || !s.add(offset) || !s.has(offset) || s.add(offset) {
			t.Fatalf("offset %d is not new exactly once", offset)
		}
	}
	kt.Equal(t, "the size", s.size, n)
	kt.Equal(t, "a neighbour", s.has(first-1) || s.has(first+n), false)
	withBits := 0
	for _, b := range s.blocks {
		if b.bits != nil {
			withBits++
		}
	}
	kt.Equal(t, "blocks with bits", withBits, 2)
}

func TestALedgerNamesADifferenceInALaterBlock(t *testing.T) {
	var l ledger
	for offset := range int64(3 * blockSize) {
		l.addRow(offset, digest{hash: uint64(offset) * 7919})
		l.takeRow(offset, digest{hash: uint64(offset) * 7919})
	}
	kt.Equal(t, "the difference", l.difference(3*blockSize), "")
	l.addRow(40_000, digest{hash: 12345})
	kt.Equal(t, "the difference", l.difference(3*blockSize), "at offset 40000")
}
