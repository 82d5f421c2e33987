package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"freshet/changelog"
	"freshet/internal/catalog"
	"freshet/internal/sql"
	"freshet/internal/transfer"
	"freshet/internal/types"
)

// What a statement does to an object.
const (
	unchanged = transfer.Unchanged
	created   = "created"
	altered   = "altered"
	rebuilt   = "rebuilt"
	replaced  = "replaced"
	dropped   = "dropped"
)

// application is one pass of Apply over its steps. In its sessions every CREATE means
// CREATE OR ALTER. The methods that statements call take a nil one for none.
type application struct {
	steps []*step
	next  int // the first step that has yet to begin
	prune bool
	// rehearsed is what the catalog would have become, in a pass that changes nothing.
	// It is nil in the real one.
	rehearsed *catalog.View
	lastID    uint64 // of the objects that a rehearsal makes up
	blind     bool   // the files hold a step whose effect a rehearsal cannot know
	declared  []catalog.Path
	result    transfer.Applied
}

// Apply makes the catalog match some files. It rehearses them first, so that nothing
// changes if one of their statements does not bind or would be refused. Each statement
// then commits by itself; what was done before one failed is in the result. Applying
// the same files again changes nothing. Errors begin with file, line and column.
func (e *Engine) Apply(ctx context.Context, request transfer.Apply) (transfer.Applied, error) {
	steps, err := planSteps(request.Files)
	if err != nil {
		return transfer.Applied{}, err
	}
	blind := slices.ContainsFunc(steps, (*step).opaque)
	rehearsal := &application{steps: steps, prune: request.Prune, blind: blind, rehearsed: e.catalog.View(), lastID: 1 << 62}
	if err := rehearsal.run(ctx, e); err != nil {
		return transfer.Applied{}, err
	}
	if request.DryRun {
		return rehearsal.result, nil
	}
	a := &application{steps: steps, prune: request.Prune, blind: blind}
	err = a.run(ctx, e)
	return a.result, err
}

// Apply is Engine.Apply for a client, who is told of a failure along with what was done.
func (s *Session) Apply(ctx context.Context, request transfer.Apply) transfer.Applied {
	if err := s.CheckWriter(); err != nil {
		return transfer.Applied{Failure: err.Error()}
	}
	result, err := s.engine.Apply(ctx, request)
	if err != nil {
		result.Failure = err.Error()
	}
	return result
}

func (a *application) run(ctx context.Context, e *Engine) error {
	sessions := map[string]*Session{} // a file's variables are its own
	for a.next < len(a.steps) {
		s := a.steps[a.next]
		a.next++
		if a.rehearsed != nil && s.opaque() {
			a.result.Unfinished = true
			a.Notice(fmt.Sprintf("%s:%v", s.file, sql.Errorf(s.pos(), "a dry run ends here, because only running this can tell what it does")))
			return nil
		}
		session := sessions[s.file]
		if session == nil {
			session = e.NewSession("", defaultDatabase)
			defer session.Close()
			session.applying, sessions[s.file] = a, session
		}
		session.scope, session.warehouse = s.scope, s.warehouse
		if a.rehearsed != nil && !s.rehearsable() {
			continue
		}
		if _, err := session.Execute(ctx, s.statement, nil, a); err != nil {
			return s.locate(err)
		}
	}
	session := e.NewSession("", defaultDatabase)
	defer session.Close()
	session.applying = a
	return session.run(ctx, a, (*call).pruneUndeclared)
}

// Columns implements Output.
func (*application) Columns([]types.Column) error { return nil }

// Rows implements Output.
func (*application) Rows(*changelog.Batch) error { return nil }

// Notice implements Output.
func (a *application) Notice(text string) { a.result.Notices = append(a.result.Notices, text) }

// record notes what has become of an object. Of two things done to one, it keeps the greater.
func (a *application) record(object *catalog.Object, action, detail string) {
	rank := func(action string) int {
		return slices.Index([]string{unchanged, altered, rebuilt, replaced, created, dropped}, action)
	}
	change := transfer.Change{Action: action, Object: object.String(), Detail: detail}
	changes := a.result.Changes
	if at := slices.IndexFunc(changes, func(c transfer.Change) bool { return c.Object == change.Object }); at >= 0 {
		if rank(changes[at].Action) > rank(action) {
			return
		}
		changes = slices.Delete(changes, at, at+1)
	}
	a.result.Changes = append(changes, change)
}

// mendsLater reports whether a later step defines a reader anew, or pruning drops it.
// A change that it cannot follow may then go ahead: a dynamic table keeps its rows
// and fails to refresh until its turn.
func (a *application) mendsLater(reader *catalog.Object) bool {
	if a == nil || a.blind {
		return false
	}
	defines := func(s *step) bool { return s.creates && slices.Equal(s.path, reader.Path) }
	if at := slices.IndexFunc(a.steps, defines); at >= 0 {
		return at >= a.next && !a.steps[at].optional
	}
	return a.prune && a.governs(reader.Path) && !slices.ContainsFunc(a.steps, func(s *step) bool { return s.needs(reader.Path) })
}

// alters reports whether the files hold an ALTER TABLE of a path.
func (a *application) alters(path catalog.Path) bool {
	return a != nil && slices.ContainsFunc(a.steps, func(s *step) bool {
		_, alters := s.statement.(*sql.AlterTable)
		return alters && slices.Equal(s.path, path)
	})
}

// view returns the catalog that definitions are checked against.
func (c *call) view() *catalog.View {
	if c.rehearsing() {
		return c.session.applying.rehearsed
	}
	return c.catalog.View()
}

func (c *call) rehearsing() bool {
	return c.session.applying != nil && c.session.applying.rehearsed != nil
}

// rehearse reports whether the statement is only being rehearsed, and if so takes
// a change for made.
func (c *call) rehearse(change catalog.Change) bool {
	if c.rehearsing() {
		c.session.applying.rehearsed = c.view().With(change)
	}
	return c.rehearsing()
}

// claimUnlessRehearsing is claims.acquire, except that a rehearsal waits for nobody.
func (c *call) claimUnlessRehearsing(decide func(*claim) error) (release func(), err error) {
	if c.rehearsing() {
		return func() {}, decide(&claim{})
	}
	return c.claims.acquire(c.ctx, decide)
}

func (c *call) newID() (uint64, error) {
	if c.rehearsing() {
		c.session.applying.lastID++
		return c.session.applying.lastID, nil
	}
	return c.catalog.NewID()
}

// report says what a CREATE has done.
func (n *creation) report(action string) {
	if a := n.session.applying; a != nil {
		a.declared = append(a.declared, n.object.Path)
		a.record(n.object, action, "")
	} else if action == unchanged && n.object.Kind == sql.DynamicTable {
		n.out.Notice(n.object.String() + " already has this definition")
	}
}

// reportFollowers tells Apply of the dynamic tables that a change makes rebuild.
func (c *call) reportFollowers(r *rebinding) {
	if a := c.session.applying; a != nil {
		for _, reader := range r.rebuilt {
			a.record(reader, rebuilt, "because of "+r.doing)
		}
	}
}

// governs reports whether the files speak for a path: it lies in a schema in which they
// define something, or in a database or a schema that they create. One that they create
// IF NOT EXISTS is only a place that they need, and may be shared.
func (a *application) governs(path catalog.Path) bool {
	own := slices.DeleteFunc(slices.Clone(a.declared), func(p catalog.Path) bool { return len(p) < 3 })
	for _, s := range a.steps {
		if s.creates && (!s.optional || len(s.path) == 3) {
			own = append(own, s.path)
		}
	}
	return slices.ContainsFunc(own, func(p catalog.Path) bool { return p[0] != "" && p[:min(len(p), 2)].Contains(path) })
}

// pruneUndeclared drops what the files speak for but neither define nor need, readers
// first. Without prune it only lists that.
func (c *call) pruneUndeclared() error {
	a, view := c.session.applying, c.view()
	needed := view.Upstream(slices.DeleteFunc(view.Within(nil), func(o *catalog.Object) bool {
		declared := slices.ContainsFunc(a.declared, func(path catalog.Path) bool { return slices.Equal(path, o.Path) })
		return !declared && a.governs(o.Path) && !slices.ContainsFunc(a.steps, func(s *step) bool { return s.needs(o.Path) })
	})...)
	var extra []*catalog.Object
	for _, object := range view.Upstream(view.Within(nil)...) {
		inUse := slices.ContainsFunc(needed, func(o *catalog.Object) bool { return object.Path.Contains(o.Path) })
		if !inUse && !(object.Kind == sql.Schema && object.Path.Name() == defaultSchema) {
			extra = append(extra, object)
		}
	}
	if !a.prune && len(extra) > 0 {
		a.Notice("kept, though not in the files: " + names(extra))
		return nil
	}
	slices.SortStableFunc(extra, func(x, y *catalog.Object) int { return len(x.Path) - len(y.Path) })
	for _, object := range slices.Backward(extra) {
		var detail string
		if rows, _ := c.size(object); object.Kind == sql.Table {
			detail = fmt.Sprintf("with its %d row%s", rows, choose(rows == 1, "", "s"))
		}
		if !c.rehearsing() {
			if err := c.drop(&sql.Drop{Kind: object.Kind, Name: sql.Name{Parts: object.Path}, IfExists: true, Restrict: true}); err != nil {
				return errors.New("prune: " + plainly(err))
			}
		}
		a.record(object, dropped, detail)
	}
	return nil
}

// logOutput logs notices and drops rows.
type logOutput struct{ log *slog.Logger }

func (logOutput) Columns([]types.Column) error { return nil }
func (logOutput) Rows(*changelog.Batch) error  { return nil }
func (o logOutput) Notice(text string)         { o.log.Info(text) }
