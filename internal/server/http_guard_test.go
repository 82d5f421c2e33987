package server

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

var (
	asAdmin  = url.UserPassword("tester", adminPassword)
	asReader = url.UserPassword("reader", readerPassword)
)

func TestHTTPAsksForAPasswordExceptForHealth(t *testing.T) {
	s := startSecured(t, false)
	for _, scheme := range []string{"http", "https"} {
		for path, want := range map[string][3]int{ // for a stranger, the reader and the admin
			"/healthz": {200, 200, 200}, "/readyz": {200, 200, 200}, "/": {401, 200, 200}, "/metrics": {401, 200, 200},
			"/console/index.html": {401, 200, 200}, "/debug/pprof/": {401, 403, 200}, "/nothing": {401, 404, 404}, "/healthz/../metrics": {401, 200, 200},
		} {
			for user, status := range map[*url.Userinfo]int{
				asAdmin: want[2], asReader: want[1], nil: want[0],
				url.UserPassword("tester", readerPassword): want[0], url.UserPassword("nobody", ""): want[0],
			} {
				response, _ := s.request(scheme, user, path, "")
				if response.StatusCode != status || (status == 401) != (response.Header.Get("WWW-Authenticate") != "") {
					t.Errorf("%s %s as %v: got %d, want %d", scheme, path, user, response.StatusCode, status)
				}
				if header := response.Header; header.Get("X-Content-Type-Options") != "nosniff" || !strings.Contains(header.Get("Content-Security-Policy"), "frame-ancestors 'none'") {
					t.Errorf("%s has the headers %v", path, header)
				}
			}
		}
		if response, _ := s.request(scheme, nil, "/v1/sql", "SELECT 1"); response.StatusCode != 401 || !response.Close {
			t.Errorf("a stranger got %v", response)
		}
		if _, text := s.request(scheme, asReader, "/v1/sql", "SELECT CURRENT_USER()"); !strings.Contains(text, `["reader"]]`) {
			t.Errorf("got %s", text)
		}
	}
}

func TestHTTPCanRequireTLS(t *testing.T) {
	s := startSecured(t, true)
	if response, text := s.request("http", nil, "/metrics", ""); response.StatusCode != 403 || !strings.Contains(text, "https://") {
		t.Errorf("got %d %s; a browser must not be asked for its password in the clear", response.StatusCode, text)
	}
	for scheme, path := range map[string]string{"http": "/readyz", "https": "/metrics"} {
		if response, text := s.request(scheme, asAdmin, path, ""); response.StatusCode != 200 {
			t.Errorf("%s %s: %s", scheme, path, text)
		}
	}
}

func TestHTTPRefusesOtherOriginsAndHosts(t *testing.T) {
	s := startSecured(t, false)
	const site, destination = "Sec-Fetch-Site", "Sec-Fetch-Dest"
	for _, c := range []struct {
		headers   []string
		get, post int
	}{
		{[]string{"Host", "localhost:1"}, 200, 200},
		{[]string{"Host", "[::1]:8454"}, 200, 200},
		{[]string{"Host", "Freshet.Test.:443"}, 200, 200},
		{[]string{"Host", "other.test"}, 403, 403},
		{[]string{"Host", "localhost.other.test"}, 403, 403},
		{[]string{"Host", "192.0.2.1"}, 403, 403},
		{[]string{"Host", "other.test", "Origin", "http://other.test", site, "same-origin"}, 403, 403},
		{[]string{"Origin", "http://" + s.httpAddr}, 200, 200},
		{[]string{"Origin", "https://proxy.test", site, "same-origin"}, 200, 200},
		{[]string{"Origin", "http://other.test"}, 403, 403},
		{[]string{"Origin", "http://127.0.0.1:1"}, 403, 403},
		{[]string{"Origin", "null"}, 403, 403},
		{[]string{site, "same-site", destination, "script"}, 403, 403},
		{[]string{site, "cross-site", destination, "iframe"}, 403, 403},
		{[]string{site, "cross-site", destination, "document"}, 200, 403}, // a link, and a form
	} {
		get, _ := s.request("http", asAdmin, "/metrics", "", c.headers...)
		post, _ := s.request("http", asAdmin, "/v1/sql", "SELECT 1", c.headers...)
		if get.StatusCode != c.get || post.StatusCode != c.post {
			t.Errorf("%q: got %d and %d, want %d and %d", c.headers, get.StatusCode, post.StatusCode, c.get, c.post)
		}
	}
}

func TestBeyondLoopbackAnyAddressMayBeTheHost(t *testing.T) {
	ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)})
	for host, want := range map[string]bool{"192.0.2.1:8454": true, "198.51.100.7": true, "other.test": false} {
		if got := (guard{}).knowsHost(httptest.NewRequestWithContext(ctx, http.MethodGet, "http://"+host+"/", nil)); got != want {
			t.Errorf("%s: got %v", host, got)
		}
	}
}
