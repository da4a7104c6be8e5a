"""Fails unless klease and Spark stored the same rows, as DuckDB reads them, in every column that Spark wrote.

usage: same_rows.py KLEASE_FOLDER SPARK_FOLDER RECORDS
"""

import sys

import duckdb

klease_folder, spark_folder, records = sys.argv[1:]
db = duckdb.connect(config={"autoinstall_known_extensions": False})
klease = db.read_parquet(f"{klease_folder}/**/*.parquet", hive_partitioning=False)
spark = db.read_parquet(f"{spark_folder}/*.parquet")

if not len(klease) == len(spark) == int(records):
    sys.exit(f"of {records} records, klease stored {len(klease)} and Spark {len(spark)}")


def comparable(name):
    if name.endswith("headers"):  # Spark has null for no headers, and text for their keys.
        return f"[(h.key::BLOB, h.value) for h in coalesce({name}, [])]"
    return "epoch_ms(kafka_timestamp)" if name == "kafka_timestamp" else f'"{name}"'


columns = ", ".join(map(comparable, spark.columns))
only_ours = db.sql(f"SELECT {columns} FROM klease EXCEPT ALL SELECT {columns} FROM spark LIMIT 1").fetchall()
if only_ours:
    sys.exit(f"klease stored a row that Spark did not: {only_ours}")
