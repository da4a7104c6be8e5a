"""Stores a topic as Parquet with Spark Structured Streaming, in the columns that klease gives it.

usage: spark-submit job.py BROKERS TOPIC raw|typed FOLDER

Prints the seconds that its micro-batches took, which leaves out the start of the JVM, the session and the query.
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import col, from_json

ORDER = """order STRING, customer STRING, channel STRING,
    lines ARRAY<STRUCT<product: STRING, count: BIGINT, cents: BIGINT>>, trace STRING"""

brokers, topic, form, folder = sys.argv[1:]
spark = SparkSession.builder.config(map={
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.warehouse.dir": f"{folder}/warehouse",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MILLIS",
}).getOrCreate()

records = spark.readStream.format("kafka").options(**{
    "kafka.bootstrap.servers": brokers,
    "kafka.isolation.level": "read_committed",
    "subscribe": topic,
    "startingOffsets": "earliest",
    "includeHeaders": "true",
}).load()


def from_kafka(*names):
    return [col(name).alias(f"kafka_{name}") for name in names]


if form == "raw":
    rows = records.select(*from_kafka("partition", "offset", "timestamp"), "key", "value", "headers")
else:
    decoded = records.withColumn("decoded", from_json(col("value").cast("string"), ORDER))
    rows = decoded.select("decoded.*", *from_kafka("partition", "offset", "timestamp", "key", "headers"))

sink = rows.writeStream.format("parquet").option("checkpointLocation", f"{folder}/checkpoint")
query = sink.trigger(availableNow=True).start(f"{folder}/rows")
query.awaitTermination()
print(sum(batch.durationMs["triggerExecution"] for batch in query.recentProgress) / 1000)
spark.stop()
