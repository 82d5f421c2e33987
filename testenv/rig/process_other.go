//go:build !linux

package rig

import "syscall"

// dieWithParent does nothing, because only Linux has a signal for that.
func dieWithParent(*syscall.SysProcAttr) {}
