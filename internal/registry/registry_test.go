package registry

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
)

func connect(t *testing.T, urls ...string) *Client {
	t.Helper()
	c, err := New(Options{URLs: urls})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestOnlyTheRegistrysOwnWordMakesASchemaMissing(t *testing.T) {
	fake, locked := srfake.New(), srfake.New(srfake.WithAuth("Bearer x"))
	defer fake.Close()
	defer locked.Close()
	fake.SeedSchema("p", 1, 3, sr.Schema{Schema: `syntax = "proto3";`, Type: sr.TypeProtobuf})
	for _, test := range []struct {
		client *Client
		id     int
		want   error
	}{
		{connect(t, fake.URL()+"/"), 9, ErrNotFound},
		{connect(t, fake.URL()), 3, ErrRefused},
		{connect(t, fake.URL()+"/wrong/path"), 9, ErrUnavailable},
		{connect(t, locked.URL()), 9, ErrDenied},
		{connect(t), 9, ErrNotConfigured},
	} {
		for range 2 {
			if _, err := test.client.Schema(t.Context(), test.id); !errors.Is(err, test.want) {
				t.Errorf("got %v, want %v", err, test.want)
			}
		}
	}
}

func TestSchemasComeWithTheirReferencesAndAreKept(t *testing.T) {
	fake := srfake.New()
	defer fake.Close()
	const inner, outer = `{"type":"fixed","name":"F","size":1}`, `{"type":"record","name":"R","fields":[{"name":"f","type":"F"}]}`
	c := connect(t, fake.URL())
	if _, err := c.Register(t.Context(), "f", inner); err != nil {
		t.Fatal(err)
	}
	fake.SeedSchema("r", 1, 20, sr.Schema{Schema: outer, References: []sr.SchemaReference{{Name: "F", Subject: "f", Version: 1}}})
	for range 2 {
		if got, err := c.Schema(t.Context(), 20); err != nil || got.Text != outer || !slices.Equal(got.References, []string{inner}) {
			t.Errorf("got %v, %v", got, err)
		}
		fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(http.StatusBadGateway)
			return true
		})
	}
	if _, err := c.Schema(t.Context(), 21); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}
