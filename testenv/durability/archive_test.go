package durability

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readTree returns the contents of the files under a directory, by path.
func readTree(t *testing.T, dir string) map[string][]byte {
	files, root := map[string][]byte{}, os.DirFS(dir)
	check(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	}))
	return files
}

// pack writes files as a .tar.gz with no owners or times.
func pack(t *testing.T, files map[string][]byte, archive string) {
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	check(t, err)
	w := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o640, Size: int64(len(files[name]))}))
		_, err := w.Write(files[name])
		check(t, err)
	}
	check(t, errors.Join(w.Close(), zipper.Close()))
	check(t, os.WriteFile(archive, packed.Bytes(), 0o644))
}

// unpack returns a temporary directory with an archive's files.
func unpack(t *testing.T, archive string) string {
	packed, err := os.ReadFile(archive)
	check(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	dir := t.TempDir()
	for r := tar.NewReader(unzipped); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		check(t, err)
		data, err := io.ReadAll(r)
		name := filepath.Join(dir, header.Name)
		check(t, errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o750)))
		check(t, os.WriteFile(name, data, 0o640))
	}
}
