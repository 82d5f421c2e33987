package kafka

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The names of the TopicOptions in a WITH clause.
const (
	ReplicationFactorOption = "REPLICATION_FACTOR"
	TopicSettingsOption     = "TOPIC_SETTINGS"
)

// settingPattern matches name=value. A value has no character that SQL would have to escape.
var settingPattern = regexp.MustCompile(`^\s*([a-z][a-z0-9._-]*)\s*=\s*([^'\\\pC]*?)\s*$`)

// TopicOptions are the options of a WITH clause for a topic that has to be created.
// They can be stored as JSON.
type TopicOptions struct {
	ReplicationFactor int16    `json:"replication_factor,omitempty"` // 0: not given
	TopicSettings     Settings `json:"topic_settings,omitempty"`
}

// SetReplicationFactor parses the value of REPLICATION_FACTOR.
func (o *TopicOptions) SetReplicationFactor(value string) error {
	n, err := strconv.ParseInt(value, 10, 16)
	if err != nil || n < 1 {
		return fmt.Errorf("%s takes a whole number from 1 to %d, not '%s'", ReplicationFactorOption, math.MaxInt16, value)
	}
	o.ReplicationFactor = int16(n)
	return nil
}

// SetTopicSettings parses the value of TOPIC_SETTINGS: items of the form name=value, joined with commas.
// A value may have commas of its own, as in cleanup.policy=compact,delete.
func (o *TopicOptions) SetTopicSettings(value string) error {
	var items []string
	for piece := range strings.SplitSeq(value, ",") {
		if last := len(items) - 1; last >= 0 && !strings.Contains(piece, "=") {
			items[last] += "," + piece
		} else {
			items = append(items, piece)
		}
	}
	o.TopicSettings = Settings{}
	for _, item := range items {
		match := settingPattern.FindStringSubmatch(item)
		if match == nil {
			return fmt.Errorf("%s takes Kafka's topic settings as a list such as ('retention.ms=-1', 'segment.ms=3600000'), not %q", TopicSettingsOption, item)
		}
		if _, repeated := o.TopicSettings[match[1]]; repeated {
			return fmt.Errorf("%s gives %s twice", TopicSettingsOption, match[1])
		}
		o.TopicSettings[match[1]] = match[2]
	}
	return nil
}

// Clause returns the items of a WITH clause that gives o.
func (o TopicOptions) Clause() (items []string) {
	if o.ReplicationFactor > 0 {
		items = append(items, fmt.Sprint(ReplicationFactorOption, " = ", o.ReplicationFactor))
	}
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(o.TopicSettings)) {
		settings = append(settings, "'"+name+"="+o.TopicSettings[name]+"'")
	}
	if settings != nil {
		items = append(items, TopicSettingsOption+" = ("+strings.Join(settings, ", ")+")")
	}
	return items
}
