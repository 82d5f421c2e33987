package engine

import (
	"github.com/prometheus/client_golang/prometheus"

	"freshet/state"
)

// diskCollector measures the disk at each scrape.
type diskCollector struct {
	store                                   *state.Store
	available, size, floor, paused, damaged *prometheus.Desc
}

func newDiskCollector(store *state.Store) *diskCollector {
	describe := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, nil, nil) }
	return &diskCollector{
		store:     store,
		available: describe("freshet_disk_available_bytes", "Free space on the data directory's disk."),
		size:      describe("freshet_disk_size_bytes", "Size of the data directory's disk."),
		floor:     describe("freshet_disk_floor_bytes", "Free space below which ingest pauses."),
		paused:    describe("freshet_ingest_paused", "1 while ingest is paused because the disk is low."),
		damaged:   describe("freshet_damaged_files", "Files found damaged since the server started."),
	}
}

// Describe implements prometheus.Collector.
func (c *diskCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

// Collect implements prometheus.Collector.
func (c *diskCollector) Collect(out chan<- prometheus.Metric) {
	room := c.store.Room()
	for desc, value := range map[*prometheus.Desc]int64{
		c.available: room.Available, c.size: room.Size, c.floor: room.Floor,
		c.paused: choose[int64](room.Low, 1, 0), c.damaged: int64(c.store.DamagedFiles()),
	} {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value))
	}
}
