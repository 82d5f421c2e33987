package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"freshet/internal/types"
)

func conversionFunctions() []function {
	scaled := []class{asIs, asScale}
	const tries = "The same, but NULL where the value does not convert."
	return []function{
		{"TO_VARCHAR, TO_CHAR", "x [, format]", nil, bindToVarchar, "`x::VARCHAR`. A date or time takes a constant format of YYYY, YY, MMMM, MON, MM, DD, DY, HH24, HH12, MI, SS, FF0 to FF9, AM and \"quoted text\"."},
		{"TO_NUMBER, TO_DECIMAL, TO_NUMERIC", "x [, precision [, scale]]", scaled, bindToNumber, "`x::NUMBER(precision, scale)`, by default (38, 0)."},
		{"TRY_TO_NUMBER, TRY_TO_DECIMAL, TRY_TO_NUMERIC", "x [, precision [, scale]]", scaled, bindToNumber, tries},
		{"TO_DOUBLE", "x", nil, castTo(floatType), "`x::FLOAT`"},
		{"TRY_TO_DOUBLE", "x", nil, castTo(floatType), tries},
		{"TO_BOOLEAN", "x", nil, castTo(booleanType), "`x::BOOLEAN`"},
		{"TRY_TO_BOOLEAN", "x", nil, castTo(booleanType), tries},
		{"TO_DATE, DATE", "x", nil, castTo(dateType), "`x::DATE`"},
		{"TRY_TO_DATE", "x", nil, castTo(dateType), tries},
		{"TO_TIME, TIME", "x", nil, castTo(timeType), "`x::TIME`"},
		{"TRY_TO_TIME", "x", nil, castTo(timeType), tries},
		{"TO_TIMESTAMP, TO_TIMESTAMP_NTZ", "x [, scale]", scaled, toTimestamp(timestampType), "`x::TIMESTAMP_NTZ`. A number counts seconds from 1970, or with the scale 3 milliseconds, and so on."},
		{"TRY_TO_TIMESTAMP, TRY_TO_TIMESTAMP_NTZ", "x", nil, castTo(timestampType), tries},
		{"TO_TIMESTAMP_LTZ, TO_TIMESTAMP_TZ", "x [, scale]", scaled, toTimestamp(instantType), "`x::TIMESTAMP_LTZ`"},
		{"TRY_TO_TIMESTAMP_LTZ, TRY_TO_TIMESTAMP_TZ", "x", nil, castTo(instantType), tries},
		{"TO_VARIANT", "x", nil, castTo(variantType), "`x::VARIANT`. Text becomes a JSON string; it is not parsed."},
	}
}

func asScale(e Expr) (Expr, error) {
	if e.Type().Kind == types.Varchar {
		return nil, errors.New("reading with a format is not supported")
	}
	e, err := asInteger(e)
	if err != nil {
		return nil, err
	}
	if digits, ok := constantInt(e); !ok || digits < 0 || digits > types.MaxPrecision {
		return nil, errors.New("expected a constant from 0 to 38")
	}
	return e, nil
}

func castTo(t types.Type) binder {
	return func(name string, args []Expr) (Expr, error) {
		return cast(args[0], t, strings.HasPrefix(name, "TRY_"))
	}
}

func bindToNumber(name string, args []Expr) (Expr, error) {
	digits := [2]int64{types.MaxPrecision, 0}
	for i, arg := range args[1:] {
		digits[i], _ = constantInt(arg)
	}
	if digits[0] == 0 || digits[1] > min(digits[0], types.MaxPrecision-1) {
		return nil, fmt.Errorf("there is no type NUMBER(%d,%d)", digits[0], digits[1])
	}
	return castTo(types.Decimal(int(digits[0]), int(digits[1])))(name, args)
}

func toTimestamp(t types.Type) binder {
	return func(name string, args []Expr) (_ Expr, err error) {
		if len(args) == 1 {
			return Cast(args[0], t)
		}
		if args[0].Type().Kind != types.Number {
			if args[0], err = asNumberType(args[0], types.Integer()); err != nil {
				return nil, err
			}
		}
		return fallible(t, explained(func(f *frame, i int) error {
			return appendEpoch(f.out, f.args[0].wide(i), f.args[0].Type.Scale+int(f.args[1].int(i)))
		}, false))(name, args)
	}
}

func bindToVarchar(name string, args []Expr) (Expr, error) {
	if len(args) == 1 {
		return Cast(args[0], textType)
	}
	if !isTemporal(args[0].Type()) {
		return nil, fmt.Errorf("a format for %s is not supported", args[0].Type())
	}
	format, err := constantText(args[1], "format")
	if err != nil {
		return nil, err
	}
	elements, err := compileFormat(format)
	if err != nil {
		return nil, err
	}
	return total(textType, func(f *frame, i int) error {
		date, timeOfDay := types.SplitTimestamp(f.args[0].micros(i))
		data := f.out.Data
		for _, element := range elements {
			data = element(data, date, timeOfDay)
		}
		f.putData(data)
		return nil
	})(name, args)
}

// formatElement appends one piece of a formatted date or time.
type formatElement func(dst []byte, date, clock int64) []byte

func formatElements() map[string]formatElement {
	word := func(of func(date, clock int64) string) formatElement {
		return func(dst []byte, date, clock int64) []byte { return append(dst, of(date, clock)...) }
	}
	digits := func(width int, of func(date, clock int64) int64) formatElement {
		return func(dst []byte, date, clock int64) []byte {
			for place := power(width) / 10; place > 0; place /= 10 {
				dst = append(dst, byte('0'+of(date, clock)/place%10))
			}
			return dst
		}
	}
	field := map[string]func(date, clock int64) int64{}
	for _, part := range dateParts() {
		field[part.name()] = part.extract
	}
	elements := map[string]formatElement{
		"YYYY": digits(4, field["YEAR"]), "YY": digits(2, field["YEAR"]), "MM": digits(2, field["MONTH"]), "DD": digits(2, field["DAY"]),
		"HH24": digits(2, field["HOUR"]), "MI": digits(2, field["MINUTE"]), "SS": digits(2, field["SECOND"]),
		"HH12": digits(2, func(_, clock int64) int64 { return (clock/types.Hour+11)%12 + 1 }),
		"MMMM": word(func(date, _ int64) string { return monthName(date) }),
		"MON":  word(func(date, _ int64) string { return monthName(date)[:3] }),
		"DY":   word(func(date, _ int64) string { return dayName(date)[:3] }),
		"AM":   word(func(_, clock int64) string { return [...]string{"AM", "PM"}[clock/(12*types.Hour)] }),
	}
	for width := range 10 {
		elements["FF"+strconv.Itoa(width)] = digits(width, func(_, clock int64) int64 { return clock % types.Second * 1000 / power(9-width) })
	}
	elements["HH"], elements["PM"], elements["FF"] = elements["HH24"], elements["AM"], elements["FF9"]
	return elements
}

// compileFormat refuses letters that it does not know, rather than print them.
func compileFormat(format string) (elements []formatElement, _ error) {
	known := formatElements()
	for format != "" {
		size := min(len("YYYY"), len(format))
		for size > 0 && known[strings.ToUpper(format[:size])] == nil {
			size--
		}
		if size > 0 {
			elements, format = append(elements, known[strings.ToUpper(format[:size])]), format[size:]
			continue
		}
		literal, rest := format[:1], format[1:]
		if letter := format[0] | 0x20; literal == `"` {
			literal, rest, _ = strings.Cut(rest, `"`)
		} else if letter >= 'a' && letter <= 'z' && (letter != 't' || strings.HasPrefix(strings.ToUpper(rest), "Z")) {
			return nil, fmt.Errorf("the format element at '%s' is not supported; put plain text in double quotes", format)
		}
		elements, format = append(elements, func(dst []byte, _, _ int64) []byte { return append(dst, literal...) }), rest
	}
	return elements, nil
}
