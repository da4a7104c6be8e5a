"""Answers package icetest: one JSON request on each line of the input, and one answer on each line of the output."""

import base64
import contextlib
import functools
import importlib.resources
import io
import json
import math
import os
import sys
import textwrap
import traceback
from types import SimpleNamespace

import pyarrow as pa


def plain(array):
    """Returns an Arrow array's values in the form that the package's comment gives."""
    kind, types = array.type, pa.types
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if types.is_dictionary(kind):
        return plain(array.dictionary_decode())
    if types.is_struct(kind):
        names = [field.name for field in kind]
        values = [dict(zip(names, row)) for row in zip(*map(plain, array.flatten()))]
    elif types.is_map(kind) or types.is_list(kind) or types.is_large_list(kind):
        items, ends = plain(array.values), array.offsets.to_pylist()
        if types.is_map(kind):
            items = [item and dict(zip(("key", "value"), item.values())) for item in items]
        values = [items[start:end] for start, end in zip(ends, ends[1:])]
    elif types.is_timestamp(kind):
        # NumPy has the years that Python's datetime lacks.
        micros = array.cast(pa.timestamp("us", kind.tz)).to_numpy(zero_copy_only=False)
        values = [str(value) + ("Z" if kind.tz else "") for value in micros]
    elif types.is_date(kind):
        values = [str(value) for value in array.cast(pa.date32()).to_numpy(zero_copy_only=False)]
    else:
        return [scalar(value) for value in array.to_pylist()]
    return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist())]


def scalar(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    return format(value, "f") if hasattr(value, "as_tuple") else str(value)


def lines(table):
    rows = (row for batch in table.to_batches() for row in zip(*map(plain, batch.columns)))
    names = table.column_names
    return [json.dumps(dict(zip(names, row)), separators=(",", ":"), ensure_ascii=False) for row in rows]


def open_catalog(r):
    from pyiceberg.catalog.rest import RestCatalog

    return RestCatalog("test", uri=r.catalog, **r.settings)


def open_table(r):
    from pyiceberg.table import StaticTable

    if r.catalog:
        return open_catalog(r).load_table((r.namespace, r.name))
    return StaticTable.from_metadata(r.location, r.settings)


def with_pyiceberg(r):
    table = open_table(r).scan(row_filter=r.where or "true", selected_fields=tuple(r.columns or ["*"])).to_arrow()
    return lines(table.select(r.columns) if r.columns else table)


def with_polars(r):
    import polars as pl

    options = r.settings if r.location.startswith("s3://") else None
    frame = pl.scan_iceberg(open_table(r) if r.catalog else r.location, storage_options=options)
    if r.where:
        frame = frame.sql("select * from self where " + r.where)
    return lines((frame.select(r.columns) if r.columns else frame).collect().to_arrow())


def text(value):
    return "'" + value.replace("'", "''") + "'"


def name(value):
    return '"' + value.replace('"', '""') + '"'


@functools.cache
def duck():
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for extension in ("httpfs", "avro", "iceberg"):
        folder = importlib.resources.files("duckdb_extension_" + extension)
        db.execute("load " + text(f"{folder}/extensions/v{duckdb.__version__}/{extension}.duckdb_extension"))
    # Each query must see the files as a new process would.
    db.execute("set enable_external_file_cache = false; set TimeZone = 'UTC'")
    return db


def sql(r):
    db, s = duck(), r.settings
    if s:
        db.execute(f"""create or replace secret minio (type s3, url_style 'path', use_ssl false, region {text(s["s3.region"])},
            endpoint {text(s["s3.endpoint"].removeprefix("http://"))},
            key_id {text(s["s3.access-key-id"])}, secret {text(s["s3.secret-access-key"])})""")
    source = f"iceberg_scan({text(r.location)})"
    if r.catalog:
        db.execute("detach database if exists rest")
        db.execute(f"attach '' as rest (type iceberg, endpoint {text(r.catalog)}, authorization_type 'none', access_delegation_mode 'none')")
        source = f"rest.{name(r.namespace)}.{name(r.name)}"
    db.execute(f"create or replace temp view t as from {source}")
    return lines(db.execute(r.text).to_arrow_table())


def with_duckdb(r):
    r.text = f"select {', '.join(map(name, r.columns)) if r.columns else '*'} from t where {r.where or 'true'}"
    return sql(r)


def script(r):
    names = {"pa": pa, "args": r.args or [], "namespace": r.namespace}
    if r.catalog:
        names["catalog"] = open_catalog(r)
    if r.name or r.location:
        names["table"] = open_table(r)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(textwrap.dedent(r.text), names)
    return [printed.getvalue()]


def main():
    actions = {"pyiceberg": with_pyiceberg, "duckdb": with_duckdb, "polars": with_polars, "sql": sql, "script": script}
    # What a library prints must not come between the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = SimpleNamespace(**json.loads(line))
        try:
            answer = {"Lines": actions[request.do](request)}
        except BaseException:  # A panic in polars is no Exception.
            answer = {"Error": traceback.format_exc(limit=-4)}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)  # go test waits for this process, and the libraries are slow to close.


main()
