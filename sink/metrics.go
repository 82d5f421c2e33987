package sink

import "github.com/prometheus/client_golang/prometheus"

// collector reads the sinks' status at each scrape, so that a sink's series
// vanish with it.
type collector struct {
	manager               *Manager
	records, lag, failing *prometheus.Desc
}

func newCollector(m *Manager) *collector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("freshet_sink_"+name, help, []string{"sink"}, nil)
	}
	return &collector{
		manager: m,
		records: describe("records_total", "Records that the sink has committed to its topic."),
		lag:     describe("lag_seconds", "How long the oldest change that the sink has not published has waited."),
		failing: describe("failing", "1 while the sink is failing or halted, else 0."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.records
	out <- c.lag
	out <- c.failing
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, w := range c.manager.list() {
		status, failing := w.progress.status(), 0.0
		if status.State == Failing || status.State == Halted {
			failing = 1
		}
		out <- prometheus.MustNewConstMetric(c.records, prometheus.CounterValue, float64(status.Records), w.name())
		out <- prometheus.MustNewConstMetric(c.lag, prometheus.GaugeValue, status.Lag.Seconds(), w.name())
		out <- prometheus.MustNewConstMetric(c.failing, prometheus.GaugeValue, failing, w.name())
	}
}
