"""Reads a run's table for the torture harness: table.py READER PLACE ROWS.

READER is DuckDB or PyIceberg, and PLACE is JSON. The rows go to the file ROWS, as JSON lines.
PyIceberg also prints what it finds in the table's metadata.
"""

import importlib.resources
import json
import os
import sys

import duckdb

reader, place, rows = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
settings = place["Settings"] or {}
db = duckdb.connect(config={"autoinstall_known_extensions": False})


def text(value):
    return "'" + value.replace("'", "''") + "'"


def with_duckdb():
    for extension in ("httpfs", "avro", "iceberg"):
        folder = importlib.resources.files("duckdb_extension_" + extension)
        db.execute("load " + text(f"{folder}/extensions/v{duckdb.__version__}/{extension}.duckdb_extension"))
    if settings:
        db.execute(f"""create secret (type s3, url_style 'path', use_ssl false, region {text(settings["s3.region"])},
            endpoint {text(settings["s3.endpoint"].removeprefix("http://"))},
            key_id {text(settings["s3.access-key-id"])}, secret {text(settings["s3.secret-access-key"])})""")
    if not place["Catalog"]:
        return db.sql(f"from iceberg_scan({text(place['Location'])})")  # It goes by the version hint.
    db.execute(f"attach '' as rest (type iceberg, endpoint {text(place['Catalog'])}, authorization_type 'none', access_delegation_mode 'none')")
    return db.sql("from rest." + place["Name"])


def with_pyiceberg():
    from pyiceberg.catalog.rest import RestCatalog
    from pyiceberg.table import StaticTable

    if place["Catalog"]:
        table = RestCatalog("torture", uri=place["Catalog"], **settings).load_table(place["Name"])
    else:
        table = StaticTable.from_metadata(place["Location"], settings)

    # Expiry must have left every file of the snapshots that remain.
    manifests = {m.manifest_path: m for s in table.snapshots() for m in s.manifests(table.io)}
    files = {e.data_file.file_path: e.data_file for m in manifests.values() for e in m.fetch_manifest_entry(table.io)}
    for path in files:
        if not table.io.new_input(path).exists():
            sys.exit(f"a snapshot has {path}, which is gone")

    # A segment is of one partition, so only a compaction makes a file of several.
    column = table.schema().find_field("kafka_partition").field_id
    merged = sum(f.lower_bounds[column] != f.upper_bounds[column] for f in files.values())
    commits = table.metadata.last_sequence_number
    print(json.dumps({"Commits": commits, "Expired": commits - len(table.snapshots()), "Merged": merged}), flush=True)
    return db.from_arrow(table.scan().to_arrow())


found = {"DuckDB": with_duckdb, "PyIceberg": with_pyiceberg}[reader]()
columns = {
    "kafka_partition": 'kafka_partition as "Partition"',
    "kafka_offset": 'kafka_offset as "Offset"',
    "kafka_timestamp": 'epoch_us(kafka_timestamp) as "Timestamp"',
    "kafka_key": 'to_base64(kafka_key) as "Key"',
    "kafka_value": 'to_base64(kafka_value) as "Value"',
    "kafka_headers": """[{'Key': to_base64(h.key), 'Value': to_base64(h.value)} for h in kafka_headers] as "Headers" """,
    "kafka_schema_id": 'kafka_schema_id as "SchemaID"',
    "kafka_error": 'kafka_error as "Error"',
    "count": '"count" as "Count"',
    "payload": 'to_base64(payload) as "Payload"',
    "note": 'note as "Note"',
}
db.execute(f"copy (select {', '.join(columns[c] for c in found.columns if c in columns)} from found) to {text(rows)} (format json)")
os._exit(0)  # The libraries are slow to close.
