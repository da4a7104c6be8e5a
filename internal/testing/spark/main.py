"""Runs the checks for run.sh: main.py JARS [TEXT...]."""

import contextlib
import re
import sys
import traceback

import duckdb

import changes
import rig
import values

CHECKS = {
    "types": values.types,
    "upkeep": changes.upkeep,
    "made-by-spark/by-day": changes.made_by_spark("id bigint, name string, kafka_timestamp timestamp", "partitioned by (days(kafka_timestamp))"),
    "made-by-spark/unpartitioned": changes.made_by_spark("name string, remark string, id bigint"),
    "made-by-spark/by-bucket": changes.laid_out_otherwise,
}
for harm_name, harm in {"rollback": changes.roll_back, "replace": changes.replace}.items():
    for way in (changes.restore, changes.accept, changes.start_again, changes.use_another):
        CHECKS[f"{harm_name}/{way.__name__}"] = changes.stopped_by(harm, way)


def main(jars, *texts):
    chosen = [(catalog, name) for name in CHECKS for catalog in ("folder", "rest") if any(text in f"{catalog}/{name}" for text in texts or [""])]
    if not chosen:
        print("No check has that in its name. They are", *CHECKS)
        return 2
    spark = rig.start_spark(jars)
    print(f"Spark {spark.version}, {spark._jvm.org.apache.iceberg.IcebergBuild.fullVersion()}, DuckDB {duckdb.__version__}")
    tools, failed = (spark, rig.start_duckdb(), rig.Registry()), []
    for catalog, name in chosen:
        with contextlib.closing(rig.Case(tools, catalog)) as case:
            print(f"check  {catalog}/{name}, on {case.topic}")
            try:
                CHECKS[name](case)
            except Exception:
                failed.append(f"{catalog}/{name}")
                print("FAILED " + re.sub(r"\n\t+at .*", "", traceback.format_exc(limit=3))[:4000])  # Java's frames are left out.
    print(f"{len(chosen) - len(failed)} of {len(chosen)} passed.", *failed)
    return int(bool(failed))


sys.exit(main(*sys.argv[1:]))
