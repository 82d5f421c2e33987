package sink

// names are what a sink and its table are called, which a statement may change at any time.
type names struct {
	name   string
	source Source
}

// Rename gives a sink the Name and the Source of d. Its progress stays.
func (m *Manager) Rename(d Definition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.sinks[d.ID]; w != nil {
		w.names.Store(&names{d.Name, d.Source})
	}
}

func (w *worker) name() string { return w.names.Load().name }

// adoptNames brings the worker's log lines and records up to a Rename.
func (w *worker) adoptNames() {
	if n := w.names.Load(); n.name != w.Name || n.source != w.Source {
		w.Name, w.Source = n.name, n.source
		w.logger = w.manager.config.Logger.With("sink", w.Name, "topic", w.Options.Topic)
		w.encoder = newEncoder(w.Definition, w.columns, w.key)
	}
}
