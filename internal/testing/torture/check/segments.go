package check

func (r *Report) checkChains(segments []Segment) {
	ends := map[int32]int64{}
	for _, s := range segments {
		if s.Start != ends[s.Partition] || s.End <= s.Start {
			r.violate(Chain, "%s covers %d to %d, after a chain that ends at %d", s.Name, s.Start, s.End, ends[s.Partition])
		}
		ends[s.Partition] = s.End
		from := s.Start
		for _, record := range s.Records {
			if record.Offset < from || record.Offset >= s.End {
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
	r.Stored = stored.Len()

	for partition, records := range e.Acknowledged {
		for _, want := range records {
			switch got := stored.Between(partition, want.Offset, want.Offset+1); {
			case len(got) == 0:
				r.Lost++
				r.violate(ExactlyOnce, "offset %d of partition %d is in no file", want.Offset, partition)
			case len(got) > 1:
				r.Repeated++
				r.violate(ExactlyOnce, "offset %d of partition %d is stored %d times", want.Offset, partition, len(got))
			case got[0] != want:
				r.Altered++
				r.violate(ExactlyOnce, "offset %d of partition %d is stored with other bytes", want.Offset, partition)
			}
		}
	}
	for partition, records := range stored {
		for _, got := range records {
			switch {
			case len(e.Acknowledged.Between(partition, got.Offset, got.Offset+1)) > 0:
			case len(e.Aborted.Between(partition, got.Offset, got.Offset+1)) > 0:
				r.violate(NoAborted, "offset %d of partition %d was aborted, and is stored", got.Offset, partition)
			default:
				r.violate(NoAborted, "offset %d of partition %d was never committed by the producer, and is stored", got.Offset, partition)
			}
		}
	}
}
