package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Frozen is the embedded broker's files as they were at one instant. They stay so
// because the broker only appends to a file or replaces it.
type Frozen []FrozenFile

// FrozenFile is one of the embedded broker's files.
type FrozenFile struct {
	Name string // relative, with slashes

	file *os.File
	info fs.FileInfo
}

func (f FrozenFile) contents() io.Reader { return io.NewSectionReader(f.file, 0, f.info.Size()) }

// Write copies the file to w.
func (f FrozenFile) Write(w io.Writer) error {
	if _, err := io.CopyN(w, f.contents(), f.info.Size()); err != nil {
		return fmt.Errorf("copy %s: %w", f.file.Name(), err)
	}
	return nil
}

// Close lets go of the files.
func (files Frozen) Close() {
	for _, f := range files {
		_ = f.file.Close() // it was only read
	}
}

// Freeze calls during while the embedded broker serves no request, and returns the
// broker's files of that moment, to be closed. A nil broker has none.
func (b *Broker) Freeze(ctx context.Context, during func() error) (Frozen, error) {
	if b == nil || b.dir == "" {
		return nil, during()
	}
	client, err := b.Cluster().Client()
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
	return b.openFiles()
}

// openFiles opens the files of a broker that is held still. Its hourly compaction goes on
// even then, so they are opened twice, to see that none was replaced meanwhile.
func (b *Broker) openFiles() (Frozen, error) {
	files, err := openAll(b.dir)
	if err != nil {
		return nil, err
	}
	b.fake.TopicInfo("") // waits for a compaction that is under way
	again, err := openAll(b.dir)
	if err == nil && !slices.EqualFunc(files, again, FrozenFile.same) {
		err = errors.New("the embedded broker was compacting its topics; try again")
	}
	again.Close()
	if err != nil {
		files.Close()
		return nil, err
	}
	return files, nil
}

func (f FrozenFile) same(other FrozenFile) bool {
	return os.SameFile(f.info, other.info) && f.info.Size() == other.info.Size()
}

func openAll(dir string) (files Frozen, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		files = append(files, FrozenFile{Name: name, file: file})
		files[len(files)-1].info, err = file.Stat()
		return err
	})
	if err != nil {
		files.Close()
		return nil, fmt.Errorf("open the embedded broker's files: %w", err)
	}
	return files, nil
}
