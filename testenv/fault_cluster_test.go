package testenv_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// weather is how the network between a faultyCluster and its clients behaves.
type weather int

const (
	fair   weather = iota
	stormy         // requests that write, and their replies, are lost or late
	away           // connections are cut
	silent         // connections stay open, and nothing is answered
)

// faultyCluster is three brokers behind a network that a test controls.
type faultyCluster struct {
	*kfake.Cluster

	mu      sync.Mutex
	weather weather
	random  *rand.Rand
	conns   map[net.Conn]bool
	faults  map[string]int
}

func startFaultyCluster(t *testing.T) *faultyCluster {
	c := &faultyCluster{random: rand.New(rand.NewPCG(faultSeed, 2)), conns: map[net.Conn]bool{}, faults: map[string]int{}}
	var err error
	c.Cluster, err = kfake.NewCluster(kfake.NumBrokers(3), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return faultyListener{listener, c}, err
	}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// set changes the weather. Connections do not outlive an absence or a silence.
func (c *faultyCluster) set(w weather) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w == away || c.weather == silent {
		for conn := range c.conns {
			conn.Close()
		}
		clear(c.conns)
	}
	c.weather = w
}

func (c *faultyCluster) now() weather {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.weather
}

// strike decides the fate of a request or a reply, and reports whether it is lost.
func (c *faultyCluster) strike(what string, key kmsg.Key) (lost bool) {
	c.mu.Lock()
	writes := key == kmsg.Produce || key == kmsg.EndTxn || key == kmsg.InitProducerID
	draw, delay := c.random.IntN(25), time.Duration(c.random.IntN(200))*time.Millisecond
	struck := c.weather == stormy && writes && draw < 2
	if struck {
		c.faults[fmt.Sprint([]string{"lost ", "late "}[draw], key.Name(), " ", what)]++
	}
	c.mu.Unlock()
	if struck && draw == 1 {
		time.Sleep(delay)
	}
	return struck && draw == 0
}

type faultyListener struct {
	net.Listener
	cluster *faultyCluster
}

func (l faultyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	if l.cluster.conns[conn] = true; l.cluster.weather == away {
		conn.Close()
	}
	return &faultyConn{Conn: conn, cluster: l.cluster}, nil
}

// faultyConn is a broker's end of a connection. The broker writes each reply in one call.
type faultyConn struct {
	net.Conn
	cluster *faultyCluster
	unread  []byte   // of the current request
	keys    sync.Map // by correlation id
}

func (c *faultyConn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		request := make([]byte, 4)
		if _, err := io.ReadFull(c.Conn, request); err != nil {
			return 0, err
		}
		request = append(request, make([]byte, binary.BigEndian.Uint32(request))...)
		if _, err := io.ReadFull(c.Conn, request[4:]); err != nil {
			return 0, err
		}
		key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
		if c.cluster.strike("request", key) {
			c.Close()
			return 0, net.ErrClosed
		}
		if c.cluster.now() != silent {
			c.keys.Store(string(request[8:12]), key)
			c.unread = request
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *faultyConn) Write(reply []byte) (int, error) {
	if key, known := c.keys.LoadAndDelete(string(reply[4:8])); known && c.cluster.strike("reply", key.(kmsg.Key)) {
		c.Close()
		return 0, net.ErrClosed
	}
	return c.Conn.Write(reply)
}
