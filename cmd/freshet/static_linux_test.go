//go:build !race && !msan && !asan

package main

import (
	"debug/elf"
	"testing"
)

// The test binary is linked as the command is, with cgo or without.
func TestTheBinaryIsStatic(t *testing.T) {
	binary, err := elf.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer binary.Close()
	if libraries, err := binary.ImportedLibraries(); err != nil || len(libraries) > 0 {
		t.Errorf("it loads %v (%v)", libraries, err)
	}
}
