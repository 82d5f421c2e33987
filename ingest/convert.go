package ingest

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"freshet/changelog"
	"freshet/internal/types"
)

// What Debezium sends in place of a large value that an update did not touch,
// as text and as base64.
const (
	unavailableText  = "__debezium_unavailable_value"
	unavailableBytes = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
)

// converter appends JSON values to vectors. Its errors read on from the name of
// the column.
type converter struct {
	pow10          [19]int64
	decimals       decimalReader
	unquoted, text []byte
}

func newConverter() converter {
	c := converter{decimals: newDecimalReader()}
	for i, power := 0, int64(1); i < len(c.pow10); i, power = i+1, power*10 {
		c.pow10[i] = power
	}
	return c
}

// append converts a token that is not null.
func (c *converter) append(v *changelog.Vector, data []byte, t *token, e *encoding) error {
	var err error
	switch v.Type.Kind {
	case types.Number:
		if shift := v.Type.Scale - int(t.scale); t.kind == tokenSmall && shift >= 0 && v.Type.Scale <= 18 {
			if room := min(v.Type.Precision, 18) - shift; room >= 0 && max(t.digits, -t.digits) < c.pow10[room] {
				v.AppendInt(t.digits * c.pow10[shift])
				return nil
			}
		}
		err = c.appendNumeric(v, data, t, e)
	case types.Float:
		// Both operands are exact, so the quotient is correctly rounded.
		if t.kind == tokenSmall && max(t.digits, -t.digits) < 1<<53 {
			v.AppendFloat(float64(t.digits) / float64(c.pow10[t.scale]))
			return nil
		}
		err = c.appendNumeric(v, data, t, e)
	case types.Varchar, types.Variant:
		err = c.appendText(v, data, t, e)
	case types.Boolean:
		err = c.appendBoolean(v, data, t)
	default:
		err = c.appendTemporal(v, data, t, e)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, types.ErrRange):
		return fmt.Errorf("is %s, which is out of range for %s", excerpt(t.text(data)), v.Type)
	case errors.Is(err, types.ErrSyntax):
		return fmt.Errorf("is %s, which is not a valid %s", excerpt(t.text(data)), v.Type)
	}
	return err
}

func (c *converter) appendNumeric(v *changelog.Vector, data []byte, t *token, e *encoding) error {
	text, err := c.numberText(data, t, e)
	if err != nil {
		return err
	}
	if v.Type.Kind == types.Float {
		x, err := types.ParseFloat(text)
		v.AppendFloat(x)
		return err
	}
	x, err := types.ParseNumber(text, v.Type)
	v.AppendInt128(x)
	return err
}

// numberText returns the decimal text of a value that stands for a number.
func (c *converter) numberText(data []byte, t *token, e *encoding) ([]byte, error) {
	switch t.kind {
	case tokenSmall, tokenNumber:
		return t.text(data), nil
	case tokenFalse, tokenTrue: // MySQL's BOOLEAN arrives both as this and as a number
		c.text = append(c.text[:0], '0'+byte(t.kind-tokenFalse))
		return c.text, nil
	case tokenObject:
		return c.decimals.variableScale(t.text(data))
	case tokenString, tokenEscaped:
		text := unquote(data, t, &c.unquoted)
		if e.logical == logicalDecimal {
			return c.decimals.fixedScale(text, e.scale)
		}
		if e.logical == logicalUnknown && c.decimals.mayBeBase64(text) {
			return nil, fmt.Errorf("is the string %s, which may be a decimal in base64; set DECIMAL_ENCODING on the table", excerpt(t.text(data)))
		}
		return text, nil
	default:
		return nil, types.ErrSyntax
	}
}

func (c *converter) appendBoolean(v *changelog.Vector, data []byte, t *token) error {
	truth, err := t.kind == tokenTrue, error(nil)
	switch {
	case t.kind == tokenSmall:
		truth = t.digits != 0
	case t.isString():
		truth, err = types.ParseBoolean(unquote(data, t, &c.unquoted))
	case t.kind > tokenTrue:
		err = types.ErrSyntax
	}
	if truth {
		v.AppendInt(1)
	} else {
		v.AppendInt(0)
	}
	return err
}

// appendText converts to VARCHAR or VARIANT. Either takes any JSON value.
func (c *converter) appendText(v *changelog.Vector, data []byte, t *token, e *encoding) (err error) {
	text, isString := t.text(data), t.isString()
	switch {
	case e.logical == logicalDecimal || e.logical == logicalVarScale:
		text, err = c.numberText(data, t, e)
		isString = false
	case isString:
		text = unquote(data, t, &c.unquoted)
		if string(text) == unavailableText || string(text) == unavailableBytes {
			return errors.New("holds Debezium's placeholder for an unchanged TOAST value, which is not supported; set REPLICA IDENTITY FULL on the source table")
		}
		isString = e.logical != logicalJSON
	case e.logical >= logicalDate && t.isNumber():
		text, err = c.temporalText(data, t, e)
		isString = true
	}
	switch {
	case err != nil:
		return err
	case v.Type.Kind == types.Varchar:
		if limit := v.Type.Length; limit > 0 && len(text) > limit && utf8.RuneCount(text) > limit {
			return fmt.Errorf("has %d characters, too many for %s", utf8.RuneCount(text), v.Type)
		}
		v.Data = append(v.Data, text...)
	case isString:
		v.Data = types.AppendJSONString(v.Data, text)
	default:
		if v.Data, err = types.AppendCanonicalJSON(v.Data, text); err != nil {
			return fmt.Errorf("is not a valid VARIANT: %s", err.Error())
		}
	}
	v.Offsets = append(v.Offsets, int64(len(v.Data)))
	return nil
}
