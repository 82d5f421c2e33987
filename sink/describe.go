package sink

import (
	"fmt"
	"strings"

	"freshet/internal/sql"
)

// Clause returns the items of a WITH clause that gives c.
func (c Config) Clause() []string {
	items := []string{"TOPIC = " + sql.QuoteString(c.Topic), "FORMAT = " + sql.QuoteString(string(c.Format))}
	if len(c.Key) > 0 {
		key := make([]string, len(c.Key))
		for i, name := range c.Key {
			key[i] = sql.Quote(name)
		}
		items = append(items, "KEY = ("+strings.Join(key, ", ")+")")
	}
	if c.Partitions > 0 {
		items = append(items, fmt.Sprint("PARTITIONS = ", c.Partitions))
	}
	if c.KeepExisting {
		items = append(items, "EXISTING_RECORDS = 'keep'")
	}
	return items
}

// label is what a sink and its table are called, which a statement may change at any time.
type label struct {
	name   string
	source Source
}

// Rename gives a sink the Name and the Source of d. Its progress stays.
func (m *Manager) Rename(d Definition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.sinks[d.ID]; w != nil {
		w.label.Store(&label{d.Name, d.Source})
	}
}

func (w *worker) name() string { return w.label.Load().name }

// relabel brings the worker's log lines and records up to a Rename.
func (w *worker) relabel() {
	if l := w.label.Load(); l.name != w.Name || l.source != w.Source {
		w.Name, w.Source = l.name, l.source
		w.logger = w.manager.Logger.With("sink", w.Name, "topic", w.Config.Topic)
		w.encoder = newEncoder(w.Definition, w.columns, w.key)
	}
}
