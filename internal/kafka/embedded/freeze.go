package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// linksDir holds a hard link to each frozen file. Unlike an open file, a link costs no descriptor.
const linksDir = "frozen"

// Frozen is the embedded broker's files as they were at one instant. They stay so
// because the broker only appends to a file, replaces it or deletes it.
type Frozen []FrozenFile

// FrozenFile is one of the embedded broker's files.
type FrozenFile struct {
	Name string // relative, with slashes

	path   string // in the broker's directory
	source string // what to read: path, or a link to the file that was there
	size   int64
}

// Write copies the file to w.
func (f FrozenFile) Write(w io.Writer) error {
	file, err := os.Open(f.source)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyN(w, file, f.size); err != nil {
		return fmt.Errorf("copy %s: %w", f.path, err)
	}
	return nil
}

func (f FrozenFile) readAll() ([]byte, error) {
	data, err := os.ReadFile(f.source)
	return data[:min(int64(len(data)), f.size)], err
}

// Close lets go of the files that Freeze returned.
func (files Frozen) Close() {
	for _, f := range files {
		_ = os.Remove(f.source) // or else the next start does
	}
}

// Freeze calls during while the embedded broker serves no request, and returns the
// broker's files of that moment, to be closed. A nil broker has none.
func (b *Broker) Freeze(ctx context.Context, during func() error) (Frozen, error) {
	if b == nil || b.dir == "" {
		return nil, during()
	}
	client, err := b.InProcess().Client()
	if err != nil {
		return nil, err
	}
	defer client.Close()

	// kfake waits for a control function, so a request that is known to one holds it still.
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{rand.Text()}
	held, thaw := make(chan struct{}), make(chan struct{})
	b.fake.ControlKey(request.Key(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if groups := r.(*kmsg.DescribeGroupsRequest).Groups; len(groups) != 1 || groups[0] != request.Groups[0] {
			return nil, nil, false
		}
		close(held)
		<-thaw
		return r.ResponseKind(), nil, true
	})
	failed := make(chan error, 1)
	var asking sync.WaitGroup
	asking.Go(func() {
		_, err := client.SeedBrokers()[0].Request(ctx, request)
		failed <- err
	})
	defer asking.Wait()
	defer close(thaw)
	select {
	case <-held:
	case err := <-failed:
		return nil, errors.Join(errors.New("the embedded broker did not pause"), err)
	}
	if err := during(); err != nil {
		return nil, err
	}
	return linkFiles(b.dir)
}

func linkFiles(dir string) (Frozen, error) {
	files, err := listFiles(dir)
	if err = errors.Join(err, os.MkdirAll(filepath.Join(dir, linksDir), 0o750)); err != nil {
		return nil, err
	}
	for i := range files {
		files[i].source = filepath.Join(dir, linksDir, rand.Text())
		if err := os.Link(files[i].path, files[i].source); err != nil {
			Frozen(files[:i]).Close()
			return nil, fmt.Errorf("keep the embedded broker's files with hard links: %w", err)
		}
	}
	return files, nil
}

// listFiles lists the files of a broker that is stopped or held still.
func listFiles(dir string) (files []FrozenFile, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == linksDir {
			return fs.SkipDir
		} else if err != nil || entry.IsDir() {
			return err
		}
		path := filepath.Join(dir, name)
		info, err := os.Stat(path)
		if err == nil {
			files = append(files, FrozenFile{Name: name, path: path, source: path, size: info.Size()})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the embedded broker's files: %w", err)
	}
	return files, nil
}
