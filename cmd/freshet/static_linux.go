//go:build cgo && !race && !msan && !asan

// Where a C compiler is installed, Go turns cgo on, and net, os/user and Pebble then
// link the C library. This file links it statically, so that a plain `go install`
// gives a binary that runs on any Linux.
//
// glibc looks up hosts and users by loading shared libraries, even when it is itself
// static. So hosts go to Go's resolver, and the definitions below keep glibc's
// lookups out of the binary. Only pgx asks for a user, for a default that Freshet overrides.

//go:debug netdns=go
package main

/*
#cgo LDFLAGS: -static

#include <errno.h>
#include <grp.h>
#include <netdb.h>
#include <pwd.h>

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) { return EAI_FAIL; }
void freeaddrinfo(struct addrinfo *found) {}
int getpwnam_r(const char *name, struct passwd *user, char *buffer, size_t size, struct passwd **found) { *found = 0; return ENOSYS; }
int getpwuid_r(uid_t id, struct passwd *user, char *buffer, size_t size, struct passwd **found) { *found = 0; return ENOSYS; }
int getgrnam_r(const char *name, struct group *group, char *buffer, size_t size, struct group **found) { *found = 0; return ENOSYS; }
int getgrgid_r(gid_t id, struct group *group, char *buffer, size_t size, struct group **found) { *found = 0; return ENOSYS; }
int getgrouplist(const char *name, gid_t id, gid_t *groups, int *count) { *count = 0; return -1; }
*/
import "C"
