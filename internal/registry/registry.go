// Package registry owns the way to a Confluent-compatible schema registry: its
// credentials, a cache of its schemas, and the framing of a record's schema id.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	requestTimeout = 5 * time.Second
	// absenceLife is how long a schema is remembered to be missing, so that a run
	// of records with one bad id costs one request.
	absenceLife = 10 * time.Second
	maxAbsences = 1 << 10
	headerBytes = 5
)

// Every error of a Client wraps one of these.
var (
	// ErrNotFound is the registry's own word that it has no such schema or subject.
	ErrNotFound = errors.New("not in the schema registry")
	// ErrRefused is a schema that the registry will not take, or one that is not Avro.
	ErrRefused = errors.New("the schema is refused")
	// ErrUnavailable says nothing about the schema, so try again: the registry is
	// down, does not accept the credentials, or is not configured.
	ErrUnavailable = errors.New("the schema registry is unavailable")
	// ErrDenied is a login, a permission or a certificate that is refused, which
	// waiting will not mend. It wraps ErrUnavailable.
	ErrDenied = fmt.Errorf("%w", ErrUnavailable)
	// ErrNotConfigured is what a nil Client returns. It wraps ErrUnavailable.
	ErrNotConfigured = fmt.Errorf("%w: none is configured; start Freshet with --schema-registry URL", ErrUnavailable)
)

// Options says how to reach a registry.
type Options struct {
	URLs []string    // of one registry, tried in turn
	TLS  *tls.Config // for https; nil trusts the system's authorities
	// Authorization, unless nil, returns that header's value for one request.
	Authorization func(context.Context) (string, error)
}

// Schema is a registered Avro schema.
type Schema struct {
	Text string
	// References are the schemas whose named types Text uses, each after those
	// that it uses itself.
	References []string
}

// Client talks to one registry. Its methods may be called concurrently, and on a
// nil Client, which stands for no registry. None of them retries.
type Client struct {
	api  *sr.Client
	http *http.Client

	mu      sync.Mutex
	schemas map[int]Schema
	absent  map[int]time.Time // when the registry said so
}

// New returns a client, or nil if there are no URLs. It connects when first used.
func New(o Options) (*Client, error) {
	if len(o.URLs) == 0 {
		return nil, nil
	}
	urls := make([]string, len(o.URLs))
	for i, address := range o.URLs {
		if err := CheckURL(address); err != nil {
			return nil, fmt.Errorf("the schema registry's URL: %w", err)
		}
		urls[i] = strings.TrimRight(address, "/")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: o.TLS, IdleConnTimeout: time.Minute}
	c := &Client{http: &http.Client{Transport: transport, Timeout: requestTimeout}, schemas: map[int]Schema{}, absent: map[int]time.Time{}}
	var err error
	c.api, err = sr.NewClient(sr.URLs(urls...), sr.HTTPClient(c.http), sr.UserAgent("freshet"), sr.PreReq(o.authorize))
	if err != nil {
		return nil, fmt.Errorf("configure the schema registry's client: %w", err)
	}
	return c, nil
}

func (o Options) authorize(request *http.Request) error {
	if o.Authorization == nil {
		return nil
	}
	value, err := o.Authorization(request.Context())
	request.Header.Set("Authorization", value)
	return err
}

// CheckURL refuses what is not an HTTP address, and one that holds credentials,
// which errors would repeat. Its own error does not quote the address.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case strings.Contains(address, "@"):
		return errors.New("leave credentials out of the URL, and give them in the settings file")
	case err != nil || parsed.Host == "" || parsed.RawQuery != "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.New("use http://HOST:PORT or https://HOST:PORT")
	}
	return nil
}

// Close drops the client's idle connections.
func (c *Client) Close() {
	if c != nil {
		c.http.CloseIdleConnections()
	}
}

// Schema returns the schema with an id. Once found, it is never asked for again.
func (c *Client) Schema(ctx context.Context, id int) (Schema, error) {
	if c == nil {
		return Schema{}, ErrNotConfigured
	}
	c.mu.Lock()
	schema, cached := c.schemas[id]
	absent := time.Since(c.absent[id]) < absenceLife
	c.mu.Unlock()
	if cached {
		return schema, nil
	}
	if absent {
		return Schema{}, fmt.Errorf("schema %d is %w", id, ErrNotFound)
	}
	found, err := c.api.SchemaByID(ctx, id)
	if err != nil {
		err = classify(err, fmt.Sprintf("schema %d", id))
	} else {
		schema, err = c.resolve(ctx, found)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.schemas[id] = schema
	} else if errors.Is(err, ErrNotFound) {
		if len(c.absent) == maxAbsences {
			clear(c.absent)
		}
		c.absent[id] = time.Now()
	}
	return schema, err
}

// resolve fetches all that a schema refers to.
func (c *Client) resolve(ctx context.Context, found sr.Schema) (Schema, error) {
	if found.Type != sr.TypeAvro {
		return Schema{}, fmt.Errorf("%w: it is %v, and only Avro is supported", ErrRefused, found.Type)
	}
	schema, seen := Schema{Text: found.Schema}, map[sr.SubjectVersion]bool{}
	var follow func([]sr.SchemaReference) error
	follow = func(references []sr.SchemaReference) error {
		for _, reference := range references {
			at := sr.SubjectVersion{Subject: reference.Subject, Version: reference.Version}
			if seen[at] {
				continue
			}
			seen[at] = true
			used, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), at.Subject, at.Version)
			if err != nil {
				return classify(err, fmt.Sprintf("version %d of subject %s", at.Version, at.Subject))
			}
			if err := follow(used.References); err != nil {
				return err
			}
			schema.References = append(schema.References, used.Schema.Schema)
		}
		return nil
	}
	err := follow(found.References)
	return schema, err
}

// Register adds an Avro schema to a subject, unless it is there, and returns its id.
func (c *Client) Register(ctx context.Context, subject, text string) (int, error) {
	if c == nil {
		return 0, ErrNotConfigured
	}
	id, err := c.api.RegisterSchema(ctx, subject, sr.Schema{Schema: text}, -1, -1)
	if err == nil {
		return id, nil
	}
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		switch answer.StatusCode {
		case http.StatusConflict:
			return 0, fmt.Errorf("%w as incompatible with subject %s; relax that subject's compatibility in the registry: %.300s", ErrRefused, subject, answer.Message)
		case http.StatusUnprocessableEntity:
			return 0, fmt.Errorf("%w for subject %s: %.300s", ErrRefused, subject, answer.Message)
		}
	}
	return 0, classify(err, "subject "+subject)
}

// classify explains a failed request for something. Only the registry's own codes
// prove absence: a bare 404 comes from a proxy, or from a wrong URL.
func classify(err error, what string) error {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case untrusted, alert != nil && alert.Op == "remote error":
		return fmt.Errorf("%w: check the certificates under registry.tls: %w", ErrDenied, err)
	case !ok:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case answer.ErrorCode >= 40401 && answer.ErrorCode <= 40403:
		return fmt.Errorf("%s is %w", what, ErrNotFound)
	case answer.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%w: it refused the login (HTTP 401); check the credentials under registry in the settings", ErrDenied)
	case answer.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%w: it refused the login, or its access to %s (HTTP 403); check the credentials under registry in the settings", ErrDenied, what)
	}
	// The body is left out: a proxy's error page can repeat the request's headers.
	return fmt.Errorf("%w: %s answered HTTP %d (%s)", ErrUnavailable, answer.URL, answer.StatusCode, http.StatusText(answer.StatusCode))
}

// AppendHeader appends what precedes an Avro datum in a record: a zero byte, then
// the schema's id in four bytes, big-endian.
func AppendHeader(dst []byte, id int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// CutHeader undoes AppendHeader. It reports whether the record has such a header.
func CutHeader(record []byte) (id int, datum []byte, ok bool) {
	if len(record) < headerBytes || record[0] != 0 {
		return 0, nil, false
	}
	return int(binary.BigEndian.Uint32(record[1:])), record[headerBytes:], true
}
