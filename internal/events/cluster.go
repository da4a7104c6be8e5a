package events

import "maps"

// Cluster returns the Recorder for what happens on one cluster, named by its canonical bootstrap
// list. What it counts and measures, r does too. It lasts as long as r, so that no count falls.
func (r *Recorder) Cluster(name string) *Recorder {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.clusters[name]
	if c == nil {
		c = &Recorder{parent: r}
		if r.clusters == nil {
			r.clusters = map[string]*Recorder{}
		}
		r.clusters[name] = c
		for _, setUp := range r.onCluster {
			setUp(name, c)
		}
	}
	return c
}

// Clusters returns the Recorders that Cluster has made, by name.
func (r *Recorder) Clusters() map[string]*Recorder {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.clusters)
}

// OnCluster calls setUp for each cluster's Recorder, now and whenever one is made. setUp must not call r.
func (r *Recorder) OnCluster(setUp func(name string, cluster *Recorder)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onCluster = append(r.onCluster, setUp)
	for name, c := range r.clusters {
		setUp(name, c)
	}
}
