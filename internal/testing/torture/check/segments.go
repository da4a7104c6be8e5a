package check

import "sort"

func byPartition(segments []Segment) map[int32][]Segment {
	chains := map[int32][]Segment{}
	for _, s := range segments {
		chains[s.Partition] = append(chains[s.Partition], s)
	}
	return chains
}

func byName(segments []Segment) map[string]Segment {
	named := map[string]Segment{}
	for _, s := range segments {
		named[s.Name] = s
	}
	return named
}

// covering returns the segment whose range has offset, or else an empty one.
func covering(chain []Segment, offset int64) Segment {
	if i := sort.Search(len(chain), func(i int) bool { return chain[i].End > offset }); i < len(chain) && chain[i].Start <= offset {
		return chain[i]
	}
	return Segment{}
}

func (r *Report) checkChains(segments []Segment) {
	ends := map[int32]int64{}
	for _, s := range segments {
		if s.Start != ends[s.Partition] || s.End <= s.Start {
			r.violate(Chain, "%s covers %d to %d, after a chain that ends at %d", s.Name, s.Start, s.End, ends[s.Partition])
		}
		ends[s.Partition] = s.End
		if s.Typed {
			r.Counts[TypedSegment]++
		}
		if s.Bytes > 8<<20 { // S3 gets it in parts.
			r.Counts[LargeSegment]++
		}
		from := s.Start
		for _, record := range s.Records {
			if record.Offset < from || record.Offset >= s.End || s.skips(record.Offset) {
				r.violate(Chain, "%s covers %d to %d, and has offset %d out of place", s.Name, s.Start, s.End, record.Offset)
			}
			from = record.Offset + 1
		}
	}
}

func (r *Report) checkRows(e Evidence) {
	stored := Records{}
	for _, s := range e.Segments {
		stored[s.Partition] = append(stored[s.Partition], s.Records...)
	}
	stored.Sort()
	r.compareRows(e, stored, "")
}

// compareRows puts by before what it says of a violation.
func (r *Report) compareRows(e Evidence, stored Records, by string) {
	chains := byPartition(e.Segments)
	r.Stored = stored.Len()
	for partition, records := range e.Acknowledged {
		for _, want := range records {
			switch got := stored.Between(partition, want.Offset, want.Offset+1); {
			case len(got) == 0 && covering(chains[partition], want.Offset).skips(want.Offset):
				r.Counts[RecordExpired]++ // checkGaps compares the range with the log's start.
			case len(got) == 0 && covering(chains[partition], want.Offset).Name != "" && e.Compacted.has(partition, want.Offset):
				r.Counts[RecordCompacted]++
			case len(got) == 0:
				r.Lost++
				r.violate(ExactlyOnce, "%soffset %d of partition %d is in no file", by, want.Offset, partition)
			case len(got) > 1:
				r.Repeated++
				r.violate(ExactlyOnce, "%soffset %d of partition %d is stored %d times", by, want.Offset, partition, len(got))
			case got[0] != want:
				r.Altered++
				r.violate(ExactlyOnce, "%soffset %d of partition %d is stored with other bytes", by, want.Offset, partition)
			}
		}
	}
	for partition, records := range stored {
		for _, got := range records {
			switch {
			case e.Acknowledged.has(partition, got.Offset):
			case e.Aborted.has(partition, got.Offset):
				r.violate(NoAborted, "%soffset %d of partition %d was aborted, and is stored", by, got.Offset, partition)
			default:
				r.violate(NoAborted, "%soffset %d of partition %d was never committed by the producer, and is stored", by, got.Offset, partition)
			}
		}
	}
}
