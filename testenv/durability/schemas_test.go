package durability

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

// schemasName is what the schema registry held when a fixture was written. A build that
// spells a key's schema otherwise gets another id for it, and its sink halts.
const schemasName = "schemas.json"

func newRegistry(t *testing.T) *srfake.Registry {
	fake := srfake.New()
	t.Cleanup(fake.Close)
	return fake
}

func saveSchemas(t *testing.T, url, fixture string) {
	client, err := sr.NewClient(sr.URLs(url))
	check(t, err)
	subjects, err := client.Subjects(t.Context())
	check(t, err)
	var schemas []sr.SubjectSchema
	for _, subject := range subjects {
		versions, err := client.Schemas(t.Context(), subject)
		check(t, err)
		schemas = append(schemas, versions...)
	}
	text, err := json.MarshalIndent(schemas, "", "  ")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(fixture, schemasName), append(text, '\n'), 0o644))
}

// loadSchemas returns the URL of a registry that holds a fixture's schemas.
func loadSchemas(t *testing.T, fixture string) string {
	text, err := os.ReadFile(filepath.Join(fixture, schemasName))
	check(t, err)
	var schemas []sr.SubjectSchema
	check(t, json.Unmarshal(text, &schemas))
	fake := newRegistry(t)
	for _, s := range schemas {
		fake.SeedSchema(s.Subject, s.Version, s.ID, s.Schema)
	}
	return fake.URL()
}
