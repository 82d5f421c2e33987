package ingest

import (
	"fmt"

	"freshet/internal/table"
)

// Shelve stops a table's source, if it has one, but keeps all that Add needs to go on
// from there. It loads and returns the tables in which open snapshots are staged; a
// caller that gives the table up drops those with it.
func (m *Manager) Shelve(d Definition) ([]*table.Table, error) {
	m.mu.Lock()
	running := m.sources[d.ID]
	delete(m.sources, d.ID)
	m.mu.Unlock()
	if running != nil {
		running.stop()
	}
	s, err := loadSource(m.config, nil, d)
	if err != nil {
		return nil, fmt.Errorf("load the source of table %s: %w", d.Name, err)
	}
	var staged []*table.Table
	for _, t := range s.staging {
		staged = append(staged, t)
	}
	return staged, nil
}
