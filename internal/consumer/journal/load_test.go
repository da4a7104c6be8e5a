package journal

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/storage/disk"
	"github.com/klease-io/klease/internal/storage/disk/disktest"
)

func encoded(t *testing.T, key Key, e Entry) []byte {
	t.Helper()
	data, err := encode(key, e)
	must(t, err)
	return data
}

func fileOfOrders(name string) string { return memoryDir + "/" + folderName(orders()) + "/" + name }

func plant(t *testing.T, m *disktest.FS, path string, data []byte) {
	t.Helper()
	must(t, disk.MakeDirs(m, filepath.Dir(path)))
	f, err := m.Create(path)
	must(t, err)
	_, err = f.Write(data)
	must(t, errors.Join(err, f.Sync(), f.Close()))
}

// expectSetAside loads data as partition 0's file, beside a sound one for partition 1.
func expectSetAside(t *testing.T, data []byte, kind string, want Damage) {
	t.Helper()
	m := disktest.New()
	plant(t, m, fileOfOrders("0"), data)
	plant(t, m, fileOfOrders("1"), encoded(t, orders(), entry(1, 5)))
	var log bytes.Buffer
	j, err := OpenOn(m, memoryDir, slog.New(slog.NewTextHandler(&log, nil)))
	must(t, err)
	expect(t, j, entry(1, 5))
	kept := false
	for path, content := range m.Files() {
		kept = kept || strings.HasPrefix(path, fileOfOrders("0."+kind)) && content == string(data)
	}
	if j.Damage() != want || !kept || !strings.Contains(log.String(), `reason="`+kind) {
		t.Fatalf("%.200x: found %+v, want %+v; kept %v; logged %q", data, j.Damage(), want, kept, &log)
	}
	must(t, j.Close())
	if again := mustOpen(t, m, memoryDir).Damage(); again != (Damage{}) {
		t.Fatalf("the next load found %+v", again)
	}
}

func TestFileCutAtAnyLengthIsSetAsideAsTruncated(t *testing.T) {
	data := encoded(t, orders(), entry(0, 5))
	for n := range data {
		expectSetAside(t, data[:n], "truncated", Damage{Truncated: 1})
	}
}

func TestFileWithAnyBitFlippedIsSetAsideAsCorrupt(t *testing.T) {
	data := encoded(t, orders(), entry(0, 5))
	for bit := range 8 * len(data) {
		flipped := slices.Clone(data)
		flipped[bit/8] ^= 1 << (bit % 8)
		expectSetAside(t, flipped, "corrupt", Damage{Corrupt: 1})
	}
}

func TestForeignOrOverlongFileIsSetAsideAsCorrupt(t *testing.T) {
	key := orders()
	for _, data := range [][]byte{
		encoded(t, key, entry(1, 5)),
		encoded(t, Key{"other", key.Group, key.Cluster}, entry(0, 5)),
		encoded(t, Key{key.Topic, strings.ToLower(key.Group), key.Cluster}, entry(0, 5)),
		encoded(t, Key{key.Topic, key.Group, "other:9092"}, entry(0, 5)),
		append(encoded(t, key, entry(0, 5)), 0),
		append(header(version, 2*maxFileSize), make([]byte, 2*maxFileSize-headerSize)...),
	} {
		expectSetAside(t, data, "corrupt", Damage{Corrupt: 1})
	}
}

func TestDamagedFileDoesNotReplaceAnEarlierOne(t *testing.T) {
	m := disktest.New()
	for range 2 {
		plant(t, m, fileOfOrders("0"), []byte("junk"))
		must(t, mustOpen(t, m, memoryDir).Close())
	}
	if files := m.Files(); len(files) != 3 {
		t.Errorf("got %q, want two files and the lock", files)
	}
}

func TestNewerFileIsReportedAndLeftAlone(t *testing.T) {
	m := disktest.New()
	newer := append(header(version+1, 2*maxFileSize), "anything"...)
	plant(t, m, fileOfOrders("0"), newer)
	j := mustOpen(t, m, memoryDir)
	expect(t, j)
	if j.Damage() != (Damage{Newer: 1}) {
		t.Errorf("found %+v", j.Damage())
	}
	if err := j.Put(orders(), marks(5, 0, 1)...); err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Errorf("Put gave %v", err)
	}
	expect(t, j, marks(5, 0, 1)...)
	must(t, j.Delete(orders(), 0))
	must(t, j.Close())
	expect(t, mustOpen(t, m, memoryDir), entry(1, 5))
	if got := m.Files()[fileOfOrders("0")]; got != string(newer) {
		t.Errorf("the file is now %q", got)
	}
}

func TestFolderThatWasCopiedInIsDurableOnceLoaded(t *testing.T) {
	m := disktest.New()
	m.Intercept(disktest.Fail(disktest.SyncDir, disktest.ErrSkip))
	plant(t, m, fileOfOrders("0"), encoded(t, orders(), entry(0, 5)))
	m.Intercept(nil)
	mustOpen(t, m, memoryDir)
	expect(t, afterPowerCut(t, m), entry(0, 5))
}

func TestStrayFilesAndFoldersAreSkipped(t *testing.T) {
	m := disktest.New()
	strays := []string{
		memoryDir + "/0", memoryDir + "/lost+found/0", memoryDir + "/" + folderName(Key{}),
		fileOfOrders("notes"), fileOfOrders("00"), fileOfOrders("-1"), fileOfOrders("4294967296"), fileOfOrders("7/0"),
	}
	for _, path := range strays {
		plant(t, m, path, encoded(t, orders(), entry(0, 5)))
	}
	j := mustOpen(t, m, memoryDir)
	expect(t, j)
	for _, path := range strays {
		if m.Files()[path] == "" || j.Damage() != (Damage{}) {
			t.Errorf("%s was moved or counted: %+v", path, j.Damage())
		}
	}
}

func TestUnreadableFolderOrFileFailsOpenAndKeepsNoLock(t *testing.T) {
	m := disktest.New()
	plant(t, m, fileOfOrders("0"), encoded(t, orders(), entry(0, 5)))
	for _, name := range []string{"journal", folderName(orders()), "0"} {
		m.Intercept(func(op disktest.Op, path string) error {
			if (op == disktest.ReadDir || op == disktest.Open) && filepath.Base(path) == name {
				return fs.ErrPermission
			}
			return nil
		})
		if _, err := OpenOn(m, memoryDir, nil); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("with %s unreadable, Open gave %v", name, err)
		}
	}
}

func TestSizeLimitIsTheSameForWritingAndReading(t *testing.T) {
	m, j := inMemory(t)
	largest := entry(0, 5)
	largest.TopicID += strings.Repeat("x", maxFileSize-len(encoded(t, orders(), largest)))
	tooLarge := largest
	tooLarge.Partition, tooLarge.TopicID = 1, largest.TopicID+"x"
	if err := j.Put(orders(), largest, tooLarge); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("Put gave %v", err)
	}
	expect(t, afterPowerCut(t, m), largest)
}

// The folder under testdata stands for those on users' disks. Never write it again.
func TestVersion1IsStillRead(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	expect(t, mustOpen(t, disk.OS{}, dir), Entry{Partition: 7, Base: -1, Mark: 5_000_000_000, Epoch: 12, ClusterID: "cluster", TopicID: "topic"})
}

func FuzzDecode(f *testing.F) {
	valid, err := encode(orders(), entry(3, 5))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(valid)
	f.Add(valid[headerSize : len(valid)-sumSize])
	f.Add(header(version+1, 0))
	f.Add(header(version, uint32(headerSize)))
	f.Fuzz(func(t *testing.T, input []byte) {
		// A fuzzer cannot guess checksums, so the input is also tried as the body of a sound file.
		wrapped := append(header(version, uint32(headerSize+len(input)+sumSize)), seal(slices.Clone(input))...)
		for _, data := range [][]byte{input, wrapped} {
			key, e, err := decode(data)
			if err == nil && !bytes.Equal(encoded(t, key, e), data) {
				t.Fatalf("%x was accepted, and is not what %+v %+v encodes to", data, key, e)
			}
			if err != nil && !errors.Is(err, errTruncated) && !errors.Is(err, errCorrupt) && !errors.Is(err, errNewer) {
				t.Fatalf("%x gave an error of no kind: %v", data, err)
			}
		}
	})
}
