package journal

import "context"

// Put sets entries and waits for the disk.
func (j *Journal) Put(key Key, entries ...Entry) error {
	for _, e := range entries {
		j.Set(key, e)
	}
	return j.Sync(key).Wait(context.Background())
}

// Delete drops entries and waits for the disk.
func (j *Journal) Delete(key Key, partitions ...int32) error {
	for _, partition := range partitions {
		j.Drop(key, partition)
	}
	return j.Sync(key).Wait(context.Background())
}
