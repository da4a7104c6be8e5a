"""Fails unless the tables have the same rows, as PyIceberg reads them, in every column that Connect wrote.

usage: same_rows.py CATALOG_URL NAMESPACE RECORDS KLEASE_TABLE CONNECT_TABLE...

Prints a line for each table: how many data files it has, their bytes, and how many of those are in columns that Connect lacks.
"""

import os
import sys

from pyiceberg.catalog.rest import RestCatalog

url, namespace, records, *names = sys.argv[1:]
catalog = RestCatalog("bench", uri=url, **{"s3.endpoint": os.environ["KLEASE_TEST_S3"], "s3.region": os.environ["AWS_REGION"]})
tables = [catalog.load_table((namespace, name)) for name in names]
columns = [field.name for field in tables[-1].schema().fields]

ours = None
for name, table in zip(names, tables):
    scan = table.scan(selected_fields=columns)
    rows = scan.to_arrow().select(columns).sort_by([("kafka_partition", "ascending"), ("kafka_offset", "ascending")])
    if len(rows) != int(records):
        sys.exit(f"of {records} records, table {name} has {len(rows)}")
    if ours is None:
        ours = rows
    for column in columns:
        # The cast only drops differences such as a field that is required in one table and optional in the other.
        if not rows[column].equals(ours[column].cast(rows[column].type)):
            sys.exit(f"tables {names[0]} and {name} differ in column {column}")
    files, ids = [task.file for task in scan.plan_files()], scan.projection().field_ids
    print(len(files), sum(f.file_size_in_bytes for f in files), sum(size for f in files for id, size in f.column_sizes.items() if id not in ids))
