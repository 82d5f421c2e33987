package rig

import "syscall"

// dieWithParent keeps a server from outliving a test that panics or times out.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
