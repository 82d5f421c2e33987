package engine

import (
	"github.com/prometheus/client_golang/prometheus"

	"freshet/internal/sql"
)

// collector reads the size of every table at each scrape, so that a table's
// series vanish with it.
type collector struct {
	engine           *Engine
	rows, stateBytes *prometheus.Desc
}

func newCollector(e *Engine) *collector {
	gauge := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"table"}, nil)
	}
	return &collector{
		engine:     e,
		rows:       gauge("freshet_table_rows", "Rows in a table or a dynamic table."),
		stateBytes: gauge("freshet_state_bytes", "Size of a dynamic table's operator state, or of a table's key index."),
	}
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.rows
	out <- c.stateBytes
}

// Collect implements prometheus.Collector.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	e := c.engine
	e.mu.RLock() // keeps the stores open
	defer e.mu.RUnlock()
	for _, object := range e.catalog.View().Within(nil, sql.Table, sql.DynamicTable) {
		if rows := e.stored[object.ID]; rows != nil {
			name := validText(object.Path.String())
			out <- prometheus.MustNewConstMetric(c.rows, prometheus.GaugeValue, float64(rows.Rows()), name)
			out <- prometheus.MustNewConstMetric(c.stateBytes, prometheus.GaugeValue, float64(e.state.SpaceBytes(object.ID)), name)
		}
	}
}
