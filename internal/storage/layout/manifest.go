package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// ManifestFile is the manifest's name within a topic's folder.
const ManifestFile = "_klease.json"

const (
	manifestVersion  = 1
	maxManifestBytes = 64 << 10
)

// A Manifest ties a topic's folder to one log and one format.
type Manifest struct {
	ClusterID string `json:"cluster_id"`
	Topic     string `json:"topic"`
	TopicID   string `json:"topic_id"`
	Extension string `json:"extension"`
}

// ManifestName returns where a topic's manifest is.
func ManifestName(topic string) string { return topic + "/" + ManifestFile }

// Write writes the stored form.
func (m Manifest) Write(w io.Writer) error {
	return json.NewEncoder(w).Encode(struct {
		Version int `json:"version"`
		Manifest
	}{manifestVersion, m})
}

// ReadManifest reads the stored form from a file of the given size.
func ReadManifest(f io.ReaderAt, size int64) (m Manifest, err error) {
	if size > maxManifestBytes {
		return m, fmt.Errorf("%d bytes is over the limit of %d", size, maxManifestBytes)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(io.NewSectionReader(f, 0, size), data); err != nil {
		return m, err
	}
	if err := CheckVersion(data, manifestVersion); err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, err
	}
	if m.Topic == "" || m.Extension == "" {
		return m, errors.New("the topic or the extension is missing")
	}
	return m, nil
}

// Differs says how the log or the format of what is stored differs from m, or returns nil.
func (m Manifest) Differs(stored Manifest) error {
	switch {
	case stored.Topic != m.Topic:
		return fmt.Errorf("belongs to the topic %q, not %q", stored.Topic, m.Topic)
	case stored.ClusterID != m.ClusterID:
		return fmt.Errorf("belongs to the cluster with ID %q, not %q", stored.ClusterID, m.ClusterID)
	case stored.TopicID != m.TopicID:
		return fmt.Errorf("belongs to another topic named %q, with ID %q and not %q", m.Topic, stored.TopicID, m.TopicID)
	case stored.Extension != m.Extension:
		return fmt.Errorf("is in the format %s, not %s", stored.Extension, m.Extension)
	}
	return nil
}

// CheckVersion reads a JSON object's version alone, since a newer klease may have changed any other field.
func CheckVersion(data []byte, newest int) error {
	var head struct {
		Version int `json:"version"`
	}
	switch err := json.Unmarshal(data, &head); {
	case err != nil:
		return err
	case head.Version < 1:
		return errors.New("no version")
	case head.Version > newest:
		return fmt.Errorf("version %d is newer than this klease reads (%d); upgrade klease", head.Version, newest)
	}
	return nil
}
