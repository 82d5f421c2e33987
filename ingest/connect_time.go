package ingest

import (
	"bytes"
	"fmt"

	"freshet/internal/types"
)

// The slots of a value in Debezium's structured time mode.
const (
	slotYear = iota
	slotMonth
	slotDay
	slotHour
	slotMinute
	slotSecond
	slotNanos
	slotOffset
	slotSpecial
)

func newStructuredTime() *object {
	return newObject("year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds", "specialValue", "precision", "zoneId")
}

// structuredText returns the ISO 8601 text of a structured date, time or timestamp.
// A field that it does not know could change the meaning, so it is an error.
func (c *converter) structuredText(data []byte) ([]byte, error) {
	o := c.structured
	if o.parse(data) != nil || o.count != o.present() || !o.tokens[slotSpecial].isNull() {
		return nil, types.ErrSyntax
	}
	var parts [slotSpecial]int64
	for i, t := range o.tokens[:slotSpecial] {
		if parts[i] = t.digits; !t.isNull() && (t.kind != tokenSmall || t.scale != 0 || (t.digits < 0 && i != slotOffset)) {
			return nil, types.ErrSyntax
		}
	}
	hasDate, hasTime := !o.tokens[slotYear].isNull(), !o.tokens[slotHour].isNull()
	if parts[slotNanos] >= 1e9 || parts[slotOffset]%60 != 0 || (!hasDate && !hasTime) {
		return nil, types.ErrSyntax
	}
	text := c.text[:0]
	if hasDate {
		text = fmt.Appendf(text, "%04d-%02d-%02d", parts[slotYear], parts[slotMonth], parts[slotDay])
	}
	if hasDate && hasTime {
		text = append(text, 'T')
	}
	if hasTime {
		text = fmt.Appendf(text, "%02d:%02d:%02d.%09d", parts[slotHour], parts[slotMinute], parts[slotSecond], parts[slotNanos])
		text = bytes.TrimSuffix(bytes.TrimRight(text, "0"), []byte("."))
	}
	if minutes, sign := parts[slotOffset]/60, '+'; !o.tokens[slotOffset].isNull() {
		if minutes < 0 {
			minutes, sign = -minutes, '-'
		}
		text = fmt.Appendf(text, "%c%02d:%02d", sign, minutes/60, minutes%60)
	}
	c.text = text
	return text, nil
}

// infinity returns the sign of a date or timestamp, as a token spells it, that
// stands for one of Postgres's infinities. For any other it returns 0.
func infinity(text []byte) int {
	switch string(text) {
	case "9223372036825200000", "9223372036854775807":
		return 1
	case "-9223372036832400000", "-9223372036854775808":
		return -1
	}
	if len(text) == 0 || text[0]-'0' <= 9 {
		return 0
	}
	switch word := bytes.ToLower(bytes.Trim(text, `"`)); {
	case string(word) == "infinity" || string(word) == "+infinity" || bytes.Contains(word, []byte(`"positive_infinity"`)):
		return 1
	case string(word) == "-infinity" || bytes.Contains(word, []byte(`"negative_infinity"`)):
		return -1
	}
	return 0
}
