package engine

import (
	"slices"
	"strings"

	"freshet/internal/catalog"
	"freshet/internal/refresh"
	"freshet/internal/sql"
)

// showRefreshes lists the unfinished refreshes of the tables within a scope whose names match.
func (c *call) showRefreshes(scope catalog.Path, matches func(name string) bool) *listing {
	l := newListing(`name database_name schema_name state refresh_action refresh_trigger reinit_reason data_timestamp:time
		elapsed_seconds:float rows_read:int rows_to_read:int percent_read:int rows_written:int`)
	for _, a := range c.refreshes.Activities() {
		name, err := sql.ParseName(a.Table)
		if path := catalog.Path(name.Parts); err == nil && scope.Contains(path) && matches(path.Name()) {
			var percent any
			if a.Expected > 0 {
				percent = min(100, 100*a.Read/a.Expected)
			}
			l.add(path.Name(), path[0], path[1], choose(a.Action == "", "QUEUED", refresh.StateExecuting), orNull(a.Action), a.Trigger,
				orNull(a.Reason), a.DataTimestamp, a.Elapsed, a.Read, a.Expected, percent, a.Written)
		}
	}
	return l
}

// schedulingReason says why a dynamic table does not refresh by itself, or is nil.
func schedulingReason(object *catalog.Object, status refresh.Status) any {
	switch {
	case status.SuspendedBy == object.Path.String():
		return "USER_SUSPENDED"
	case status.SuspendedBy != "":
		return "UPSTREAM_USER_SUSPENDED: " + status.SuspendedBy
	case status.TargetLag == refresh.Downstream:
		return "NO_CONSUMER"
	}
	return nil
}

// noteSuspended tells the user which of some objects a statement does not bring up to date.
func (c *call) noteSuspended(objects []*catalog.Object) {
	objects = slices.DeleteFunc(objects, func(o *catalog.Object) bool {
		status, _ := c.refreshes.Status(o.ID)
		return status.SuspendedBy == ""
	})
	if len(objects) > 0 {
		c.out.Notice(strings.Join([]string{"suspended, and left as they are:", names(objects)}, " "))
	}
}
