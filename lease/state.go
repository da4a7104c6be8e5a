package lease

// This file has what a lease knows without asking the cluster. None of it does I/O.

// A PartitionState is a snapshot of a partition that the consumer owns. It is zero for any other.
type PartitionState struct {
	// Period tells one period of ownership from every other, and is never 0. While it stays the same, the
	// group has given the partition to nobody else. Nothing like that holds for chosen partitions.
	Period uint64

	// Claimed is set while this lease has a claim on the partition.
	Claimed bool

	// All below Marked is done, and all below Position was delivered. Committed is the group's commit, and
	// End is where the log was last heard to end. Each of those two is -1 if it is not known.
	Committed, Marked, Position, End int64

	// AtLogStart means that nobody has chosen an offset, so Marked stands for the log's start, wherever that is.
	AtLogStart bool

	// OutputID is the ID of the pool.Output that the group's commit names, if it names one.
	OutputID string
}

// State returns a snapshot of one partition, also before its claim has begun, as in pool.Resume's function.
func (l *Lease) State(partition int32) PartitionState {
	return PartitionState(l.inner().State(partition))
}

// Claimed returns a snapshot of each partition that the lease has a claim on. Unlike Claims, it waits for nothing.
func (l *Lease) Claimed() map[int32]PartitionState {
	states := map[int32]PartitionState{}
	for partition, state := range l.inner().Claimed() {
		states[partition] = PartitionState(state)
	}
	return states
}

// Trouble says why the cluster cannot be read just now, or returns nil. Poll waits such trouble out in silence.
func (l *Lease) Trouble() error { return l.inner().Trouble() }

// Report makes an error of the holder's own the LastError of the consumer, in the pool's Stats.
func (l *Lease) Report(err error) { l.inner().Report(err) }

// Start returns the Start of the consumer's pool.ConsumerConfig.
func (l *Lease) Start() Start { return Start(l.inner().Start()) }

// SkipsGaps returns the SkipGaps of the consumer's pool.ConsumerConfig.
func (l *Lease) SkipsGaps() bool { return l.inner().SkipsGaps() }

// Reused reports whether the consumer has had a lease before this one.
func (l *Lease) Reused() bool { return l.inner().Reused() }

// ClusterID returns the ID of the cluster. Offsets that are kept outside Kafka are good only
// for the same ClusterID and TopicID.
func (l *Lease) ClusterID() string { return l.inner().ClusterID() }

// TopicID returns the topic's ID as Kafka's tools print it, or "" before Kafka 2.8. A topic that
// is deleted and created again has a new one.
func (l *Lease) TopicID() string { return l.inner().TopicID() }
