// Package port reserves loopback ports for servers that a test starts late, or more than once.
package port

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// Take returns a free loopback address that nothing else is given until it is released,
// whether or not a server is on it. The port is below those that the system hands out,
// and holding its UDP twin keeps other tests off it, even those of other processes.
func Take() (address string, release func(), err error) {
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(10000))
		twin, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address, func() { _ = twin.Close() }, nil
		}
		_ = twin.Close()
	}
	return "", nil, errors.New("no free port")
}

// Reserve takes an address until the test ends.
func Reserve(t testing.TB) string {
	t.Helper()
	address, release, err := Take()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	return address
}
