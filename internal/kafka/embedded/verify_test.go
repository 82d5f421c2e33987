package embedded

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestADamagedLogIsRefusedNotCut(t *testing.T) {
	dir := t.TempDir()
	broker, err := Start(Options{Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	client, err := broker.Cluster().Client(kgo.AllowAutoTopicCreation())
	if err == nil {
		err = client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte("value")}).FirstErr()
		client.Close()
	}
	broker.Close()
	names, _ := filepath.Glob(filepath.Join(dir, "partitions", "*", "0.*"))
	if err != nil || len(names) != 2 {
		t.Fatal(names, err)
	}
	for _, name := range names {
		data, _ := os.ReadFile(name)
		for _, damaged := range []bool{true, false} {
			data[len(data)-1] ^= 1
			if err := os.WriteFile(name, data, 0o600); err != nil {
				t.Fatal(err)
			}
			frozen, err := linkFiles(dir)
			if err != nil {
				t.Fatal(err)
			}
			atBackup := frozen.Verify()
			_, atStart := prepare(dir)
			for when, err := range map[string]error{"a start": atStart, "a backup": atBackup} {
				if (err != nil) != damaged || damaged && !strings.Contains(err.Error(), name) {
					t.Errorf("%s, damaged %v, at %s: got %v", name, damaged, when, err)
				}
			}
			frozen.Close()
		}
	}
}
