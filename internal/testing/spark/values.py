"""Spark reads every type as it was sent, and as DuckDB does."""

import datetime as dt
import operator
import uuid
from decimal import Decimal

from rig import avro_record, say

EPOCH = dt.datetime(2024, 2, 27, tzinfo=dt.UTC)
LOCAL = EPOCH.replace(tzinfo=None)


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def decimal(precision, scale):
    return logical("bytes", "decimal", precision=precision, scale=scale)


# Each column's type, and its value for a number. Some of the numbers are negative.
COLUMNS = {
    "flag": ("boolean", lambda n: n % 2 == 0),
    "small": ("int", lambda n: n * 1000),
    "large": ("long", lambda n: n * 2**50),
    "single": ("float", lambda n: n / 4),
    "twice": ("double", lambda n: n / 3),
    "words": ("string", lambda n: f"a text that is longer than its bounds, é😀 {n:04}" if n % 3 else str(n)),
    "raw": ("bytes", lambda n: bytes([n % 256, 255, 0] * (n % 9))),
    "four": ({"type": "fixed", "name": "Four", "size": 4}, lambda n: n.to_bytes(4, signed=True)),
    "colour": ({"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]}, lambda n: ["RED", "GREEN"][n % 2]),
    "token": (logical("string", "uuid"), lambda n: str(uuid.UUID(int=n % 2**128))),
    "born": (logical("int", "date"), lambda n: EPOCH.date() + dt.timedelta(days=n * 2500)),
    "clock": (logical("long", "time-micros"), lambda n: abs(n) * 1_000_001),
    "at_ms": (logical("long", "timestamp-millis"), lambda n: EPOCH + dt.timedelta(hours=n, milliseconds=n)),
    "at_us": (logical("long", "timestamp-micros"), lambda n: EPOCH + dt.timedelta(days=n * 2500, microseconds=n)),
    "local_ms": (logical("long", "local-timestamp-millis"), lambda n: LOCAL + dt.timedelta(hours=n, milliseconds=n)),
    "local_us": (logical("long", "local-timestamp-micros"), lambda n: LOCAL + dt.timedelta(hours=n, microseconds=n)),
    "price": (decimal(7, 2), lambda n: Decimal(n * 101).scaleb(-2)),
    "total": (decimal(15, 3), lambda n: Decimal(n * 10**11 + 1).scaleb(-3)),
    "huge": (decimal(28, 4), lambda n: Decimal(n * 10**24 + 1).scaleb(-4)),
    "numbers": ({"type": "array", "items": ["null", "int"]}, lambda n: [n, None, 1][: n % 4]),
    "labels": ({"type": "map", "values": "long"}, lambda n: {"a": n, "b": 2} if n % 2 else {}),
    "place": (avro_record("Place", city="string", since=logical("long", "timestamp-millis")),
              lambda n: {"city": f"city {n}", "since": EPOCH + dt.timedelta(minutes=n)}),
    "lines": ({"type": "array", "items": avro_record("Line", sku="string", count="int")}, lambda n: [{"sku": "x", "count": n}] * (n % 3)),
}

# The second version adds a column, widens three and renames one.
CHANGES = {
    "added": (logical("long", "timestamp-millis"), lambda n: EPOCH + dt.timedelta(seconds=n)),
    "small": ("long", lambda n: n * 2**33),
    "single": ("double", lambda n: n / 7),
    "price": (decimal(20, 2), lambda n: Decimal(n * 10**16 + 1).scaleb(-2)),
    "prose": COLUMNS["words"],
}


def send(case, columns, ids):
    """Returns the rows that the table should have for them, over several days. One value in eleven is null."""
    schema = avro_record("All", id="long", **{name: (["null", kind], ["words"] * (name == "prose")) for name, (kind, _) in columns.items()})
    rows = []
    for id in ids:
        record = {"id": id} | {name: value(id - 80) if (id + i) % 11 else None for i, (name, (_, value)) in enumerate(columns.items())}
        time, key, headers = EPOCH + dt.timedelta(minutes=37 * id, milliseconds=id), f"key {id}".encode(), [("h", b"v"), ("h", None)][: id % 3]
        case.send(schema, record, key=key, headers=headers, timestamp=round(time.timestamp() * 1000))
        rows.append(record | {"kafka_partition": id % 3, "kafka_offset": id // 3, "kafka_timestamp": time, "kafka_key": key, "kafka_error": None,
                              "kafka_headers": [{"key": k.encode(), "value": v} for k, v in headers],
                              "labels": None if record["labels"] is None else list(record["labels"].items())})
    return rows


def literal(value, in_spark):
    match value:
        case dt.datetime():
            kind = ("timestamp", "timestamp_ntz") if in_spark else ("timestamptz", "timestamp")
            return f"{kind[value.tzinfo is None]} '{value.isoformat(' ')}'"
        case dt.date():
            return f"date '{value}'"
        case bytes():
            return f"X'{value.hex()}'" if in_spark else f"unhex('{value.hex()}')"
        case str():
            return f"'{value}'"
        case float():
            return f"cast('{value!r}' as double)"
    return str(value)


def check_filters(case, want):
    """Compares each column with an old value and with a new one, so that files and row groups are skipped by their statistics."""
    columns = {name: [row[name] for row in want] for name in want[0]}
    columns |= {"place.since": [place and place["since"] for place in columns["place"]]}
    filters = []
    for name, values in columns.items():
        known = [value for value in values if value is not None]
        filters.append((name, "is null", None, [value is None for value in values]))
        if known and not isinstance(known[0], (list, dict)):
            for sign, holds, pivot in (("=", operator.eq, known[7]), ("<", operator.lt, known[len(known) // 2]), (">=", operator.ge, known[-9])):
                filters.append((name, sign, pivot, [value is not None and holds(value, pivot) for value in values]))
    wrong = []
    for reader, ask in (("Spark", case.sql), ("DuckDB", case.duck_sql)):
        for name, sign, pivot, kept in filters:
            where = f"{name} {sign} {'' if pivot is None else literal(pivot, reader == 'Spark')}"
            try:
                got = sorted(row["id"] for row in ask("select id from $t where " + where))
            except Exception as error:
                wrong.append(f"{reader} fails where {where}: {str(error)[:300]}")
                continue
            if got != [row["id"] for row, keep in zip(want, kept) if keep]:
                wrong.append(f"{reader} has {len(got)} rows where {where}, and should have {sum(kept)}")
    return len(filters), wrong


def check(case, want, when):
    by_spark, by_duckdb = (ask("select * from $t order by id") for ask in (case.sql, case.duck_sql))
    assert len(by_spark) == len(by_duckdb) == len(want), f"{when}: Spark has {len(by_spark)} rows and DuckDB {len(by_duckdb)}, of {len(want)}"
    for spark, duck, sent in zip(by_spark, by_duckdb, want):
        assert list(spark) == list(duck) and "words" in sent or "words" not in spark, f"{when}: the columns are {list(spark)} and {list(duck)}"
        for name in sent | spark:
            assert spark[name] == duck[name] == sent.get(name, spark[name]), \
                f"{when}: {name} of {sent['id']} is {spark[name]!r} in Spark and {duck[name]!r} in DuckDB, and was {sent.get(name)!r}"
    count, wrong = check_filters(case, want)
    say(f"{when}: {len(want)} rows, {len(by_spark[0])} columns and {count} filters, of which {len(wrong)} went wrong")
    return [f"{when}: {text}" for text in wrong]


def types(case):
    want = send(case, COLUMNS, range(120))
    case.catch_up("--segment-rows", "20")
    wrong = check(case, want, "as written")

    for row in want:
        row |= {"prose": row.pop("words"), "added": None}
    want += send(case, {name: column for name, column in (COLUMNS | CHANGES).items() if name != "words"}, range(120, 180))
    case.catch_up()
    wrong += check(case, want, "after the schema changed")

    files = len(case.sql("select file_path from $t.files"))
    say(case.klease("compact"))
    assert len(case.sql("select file_path from $t.files")) < files
    wrong += check(case, want, "after klease compact")
    assert not wrong, "\n".join(wrong)
