// Package port reserves loopback ports for servers that a test starts late, or more than once.
package port

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// Reserve returns a free loopback address that nothing else is given until the test ends,
// whether or not a server is on it. The port is below those that the system hands out,
// and holding its UDP twin keeps other tests off it, even those of other processes.
func Reserve(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 20000+rand.IntN(10000))
		twin, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			t.Cleanup(func() { _ = twin.Close() })
			return address
		}
		_ = twin.Close()
	}
	t.Fatal("no free port")
	return ""
}
