package refresh

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics counts refreshes as they end, and reads gauges from the manager when
// it is scraped, so that an idle table costs nothing.
type metrics struct {
	manager                  *Manager
	refreshes, rows, scanned *prometheus.CounterVec
	duration                 *prometheus.HistogramVec

	lag, targetLag *prometheus.Desc
}

func newMetrics(registry prometheus.Registerer, manager *Manager) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"table"}, nil)
	}
	m := &metrics{
		manager:   manager,
		refreshes: counter("freshet_refreshes_total", "Refreshes that have ended.", "table", "action", "state"),
		rows:      counter("freshet_refresh_rows_total", "Rows that refreshes inserted or deleted.", "table", "change"),
		scanned:   counter("freshet_refresh_scanned_bytes_total", "Stored bytes that refreshes read of their inputs.", "table"),
		duration: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "freshet_refresh_duration_seconds", Help: "Execution time of refreshes that succeeded.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 11),
		}, []string{"table", "action"}),

		lag:       gauge("freshet_table_lag_seconds", "Age of the oldest change that a dynamic table does not show."),
		targetLag: gauge("freshet_table_target_lag_seconds", "TARGET_LAG; for DOWNSTREAM, the shortest that a consumer wants."),
	}
	if registry != nil {
		registry.MustRegister(m)
	}
	return m
}

func (m *metrics) observe(name string, r *Record) {
	action := string(cmp.Or(r.Action, "NONE"))
	m.refreshes.WithLabelValues(name, action, string(r.State)).Inc()
	m.scanned.WithLabelValues(name).Add(float64(r.Statistics.ScannedBytes))
	if r.State == StateSucceeded {
		m.duration.WithLabelValues(name, action).Observe(r.Statistics.ExecutionMs / 1000)
		m.rows.WithLabelValues(name, "inserted").Add(float64(r.Statistics.InsertedRows))
		m.rows.WithLabelValues(name, "deleted").Add(float64(r.Statistics.DeletedRows))
	}
}

func (m *metrics) forget(name string) {
	for _, vector := range []*prometheus.MetricVec{m.refreshes.MetricVec, m.rows.MetricVec, m.scanned.MetricVec, m.duration.MetricVec} {
		vector.DeletePartialMatch(prometheus.Labels{"table": name})
	}
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{m.lag, m.targetLag} {
		out <- desc
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	// While a table is being replaced two share a name; the newer one counts.
	ids := map[string]uint64{}
	m.manager.mu.Lock()
	if m.manager.ctx.Err() == nil {
		for _, n := range m.manager.created() {
			ids[n.def.Name] = n.id
		}
	}
	m.manager.mu.Unlock()

	for name, id := range ids {
		status, ok := m.manager.Status(id)
		if !ok {
			continue
		}
		set := func(desc *prometheus.Desc, value float64) {
			metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, name)
			if err != nil {
				metric = prometheus.NewInvalidMetric(desc, err)
			}
			out <- metric
		}
		set(m.lag, status.Lag.Seconds())
		if status.TargetLag != Downstream {
			set(m.targetLag, status.TargetLag.Seconds())
		}
	}
}
