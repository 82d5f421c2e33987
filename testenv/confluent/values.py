"""Values of every Avro type, and what a table should hold for each."""

import json
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any
from uuid import UUID

from fastavro import schemaless_writer

NULL = "NULL"  # as the Go test writes it


@dataclass
class Json:
    """What a VARIANT should hold."""

    value: Any


@dataclass
class Case:
    """An Avro type, values of it, and what a table should hold for one of them."""

    schema: Any
    values: list[Any]
    stored: Callable[[Any], Any] = lambda value: value


def holds(text: str, want: Any) -> bool:
    """Reports whether Freshet's text for a value is exactly that value."""
    if want is None or text == NULL:
        return want is None and text == NULL
    match want:
        case Json():
            return bool(json.loads(text, parse_float=Decimal) == want.value)
        case bool():
            return text == ("t" if want else "f")
        case int() | Decimal():
            return Decimal(text) == want
        case float():
            return float(text) == want or (math.isnan(want) and text == "NaN")
        case datetime() | date() | time():
            return bool(type(want).fromisoformat(text) == want)
    return bool(text == want)


def logical(base: str, name: str, **more: Any) -> dict[str, Any]:
    return {"type": base, "logicalType": name, **more}


def record(name: str, /, **fields: Any) -> dict[str, Any]:
    listed = [{"name": field, "type": schema} for field, schema in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def hexadecimal(value: bytes) -> str:
    return value.hex().upper()


def big_decimal(unscaled: int, scale: int) -> bytes:
    """Encodes a big-decimal as Avro's Java library does. fastavro lacks the type."""
    digits = unscaled.to_bytes(unscaled.bit_length() // 8 + 1, signed=True)
    out = BytesIO()
    schemaless_writer(out, "bytes", digits)
    schemaless_writer(out, "int", scale)
    return out.getvalue()


BIG_DECIMALS = {
    big_decimal(-12345, 2): "-123.45",
    big_decimal(0, 0): "0",
    big_decimal(7, -3): "7000",
    big_decimal(10**50 + 1, 50): "1." + "0" * 49 + "1",
}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
INSTANTS = [
    EPOCH,
    datetime(1969, 12, 31, 23, 59, 59, 999000, UTC),
    datetime(2026, 5, 1, 10, 23, 54, 987000, UTC),
    datetime(1, 1, 1, tzinfo=UTC),
    datetime(9999, 12, 31, 23, 59, 59, 999000, UTC),
]
FINE_INSTANTS = [instant + timedelta(microseconds=999) for instant in INSTANTS]
NANOSECONDS = [0, 1_098_181_434_987_654_321, -1, -9 * 10**18, 9 * 10**18]
UUIDS = [UUID(int=0), UUID("123e4567-e89b-12d3-a456-426614174000")]


def local(instant: datetime) -> datetime:
    return instant.replace(tzinfo=None)


def from_nanoseconds(count: int) -> datetime:
    return EPOCH + timedelta(microseconds=count // 1000)


def duration(value: bytes) -> Json:
    names = ("months", "days", "milliseconds")
    return Json(dict(zip(names, struct.unpack("<3I", value), strict=True)))


# Each of these can also be a key by itself.
SCALARS = {
    "boolean": Case("boolean", [True, False]),
    "int": Case("int", [0, -1, 2**31 - 1, -(2**31)]),
    "long": Case("long", [0, 64, -(10**18), 2**63 - 1, -(2**63)]),
    "float": Case("float", [0.0, 3.14, -1e-30, 3.4e38]),
    "double": Case("double", [0.1, -1.7976931348623157e308, 5e-324, 1e22]),
    "string": Case("string", ["", 'é"\\\n\t', "😀", "1234", "{", "x" * 500]),
    "bytes": Case("bytes", [b"", b"\x02a", b"\x00\xff", b"line\n"], hexadecimal),
    "fixed": Case(
        {"type": "fixed", "name": "Pair", "size": 2},
        [b"\0\0", b"\xca\xfe"],
        hexadecimal,
    ),
    "enum": Case(
        {"type": "enum", "name": "Suit", "symbols": ["HEARTS", "CLUBS"]},
        ["HEARTS", "CLUBS"],
    ),
    "uuid": Case(logical("string", "uuid"), UUIDS, str),
    "uuid_fixed": Case(
        logical("fixed", "uuid", size=16) | {"name": "Uuid"},
        [value.bytes for value in UUIDS],
        lambda value: str(UUID(bytes=value)),
    ),
    "decimal_fixed": Case(
        logical("fixed", "decimal", size=6, precision=12, scale=3) | {"name": "Weight"},
        [Decimal("0.000"), Decimal("-0.001"), Decimal("999999999.999")],
    ),
    "date": Case(logical("int", "date"), [instant.date() for instant in INSTANTS]),
    "time_millis": Case(
        logical("int", "time-millis"), [time(), time(23, 59, 59, 999000)]
    ),
    "time_micros": Case(
        logical("long", "time-micros"), [time(), time(23, 59, 59, 999999)]
    ),
    "timestamp_millis": Case(logical("long", "timestamp-millis"), INSTANTS),
    "timestamp_micros": Case(logical("long", "timestamp-micros"), FINE_INSTANTS),
    "local_millis": Case(
        logical("long", "local-timestamp-millis"), list(map(local, INSTANTS))
    ),
    "local_micros": Case(
        logical("long", "local-timestamp-micros"), list(map(local, FINE_INSTANTS))
    ),
}

CASES = SCALARS | {
    "null": Case("null", [None]),
    "not_finite": Case("double", [math.inf, -math.inf, math.nan]),
    "decimal": Case(
        logical("bytes", "decimal", precision=10, scale=2),
        [Decimal(text) for text in ("0.00", "1.27", "1.28", "-1.29", "-99999999.99")],
    ),
    "decimal_wide": Case(
        logical("bytes", "decimal", precision=38, scale=10),
        [Decimal(sign + "9" * 28 + "." + "9" * 10) for sign in "+-"]
        + [Decimal("1E-10")],
    ),
    "big_decimal": Case(
        logical("bytes", "big-decimal"), list(BIG_DECIMALS), BIG_DECIMALS.get
    ),
    "timestamp_nanos": Case(
        logical("long", "timestamp-nanos"), NANOSECONDS, from_nanoseconds
    ),
    "local_nanos": Case(
        logical("long", "local-timestamp-nanos"),
        NANOSECONDS,
        lambda count: local(from_nanoseconds(count)),
    ),
    "duration": Case(
        logical("fixed", "duration", size=12) | {"name": "Duration"},
        [struct.pack("<3I", 1, 2, 2**32 - 1)],
        duration,
    ),
    "unknown_logical": Case(logical("long", "furlongs"), [7]),
    "optional": Case(["null", "string"], [None, "a"]),
    "optional_reversed": Case(
        [logical("int", "date"), "null"], [date(2026, 5, 1), None]
    ),
    "union": Case(
        ["null", "long", "string", {"type": "array", "items": "boolean"}],
        [None, 2**62, "7", [True]],
        lambda value: None if value is None else Json(value),
    ),
    "array": Case(
        {"type": "array", "items": ["null", "long"]},
        [[], [1, None, -(2**63)], list(range(300))],
        Json,
    ),
    "map": Case(
        {"type": "map", "values": {"type": "array", "items": "string"}},
        [{}, {"b": ["x", ""], 'é"': []}],
        Json,
    ),
    "record": Case(
        record(
            "Parcel",
            day=logical("int", "date"),
            price=logical("bytes", "decimal", precision=30, scale=2),
            label="bytes",
            suit="Suit",
        ),
        [
            {
                "day": date(2026, 5, 1),
                "price": Decimal("-12345678901234567890.15"),
                "label": b"\xab",
                "suit": "CLUBS",
            }
        ],
        lambda value: Json(value | {"day": "2026-05-01", "label": "AB"}),
    ),
    "recursive": Case(
        record("Link", n="int", next=["null", "Link"]),
        [{"n": 1, "next": None}, {"n": 1, "next": {"n": 2, "next": None}}],
        Json,
    ),
}
