package ingest

import "github.com/prometheus/client_golang/prometheus"

// collector reads the metrics from the sources at each scrape, so lag is current
// and a dropped table leaves no series behind.
type collector struct {
	manager                                                     *Manager
	records, rejected, snapshots, lagRecords, lagSeconds, ready *prometheus.Desc
	unknown                                                     *prometheus.Desc
}

func newCollector(m *Manager) *collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("freshet_"+name, help, append([]string{"table"}, labels...), nil)
	}
	return &collector{
		manager:    m,
		records:    describe("source_records_total", "Records read from Kafka and committed, rejected ones included."),
		rejected:   describe("rejected_records_total", "Records that were rejected; REJECTED_RECORDS keeps the latest."),
		unknown:    describe("unknown_fields_total", "Rows that had a field which matches no column.", "field"),
		snapshots:  describe("snapshots_total", "Snapshots that were applied or abandoned.", "state"),
		lagRecords: describe("source_lag_records", "Offsets between what the table has committed and the end of its topic."),
		lagSeconds: describe("source_lag_seconds", "Age of the oldest record that the table has not committed."),
		ready:      describe("source_up", "1 while the table reads its topic, 0 while it is retrying, halted or suspended."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{c.records, c.rejected, c.snapshots, c.lagRecords, c.lagSeconds, c.ready, c.unknown} {
		out <- d
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	seen := map[string]bool{} // a table and its replacement can overlap for a moment
	for _, s := range c.manager.allSources() {
		name := s.name()
		if seen[name] {
			continue
		}
		seen[name] = true
		report := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			metric, err := prometheus.NewConstMetric(d, kind, value, append([]string{name}, labels...)...)
			if err != nil {
				metric = prometheus.NewInvalidMetric(d, err)
			}
			out <- metric
		}
		status, up := s.progress.status(), 0.0
		if status.State == Running {
			up = 1
		}
		applied, abandoned := s.progress.snapshotCounts()
		report(c.records, prometheus.CounterValue, float64(status.Records))
		report(c.rejected, prometheus.CounterValue, float64(status.Rejected))
		report(c.snapshots, prometheus.CounterValue, float64(applied), Applied)
		report(c.snapshots, prometheus.CounterValue, float64(abandoned), Abandoned)
		report(c.lagRecords, prometheus.GaugeValue, float64(status.LagRecords))
		report(c.lagSeconds, prometheus.GaugeValue, status.Lag.Seconds())
		for field, rows := range s.fields.Load().Unknown {
			report(c.unknown, prometheus.CounterValue, float64(rows), field)
		}
		report(c.ready, prometheus.GaugeValue, up)
	}
}
