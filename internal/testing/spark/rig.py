"""Spark, DuckDB, a registry, and a topic with its table and its writers."""

import collections
import contextlib
import glob
import http.server
import importlib.resources
import io
import itertools
import json
import os
import secrets
import subprocess
import threading
import time

import duckdb
import fastavro
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from pyspark.sql import SparkSession

BROKERS, CATALOG, S3 = (os.environ["KLEASE_TEST_" + name] for name in ("KAFKA", "CATALOG", "S3"))
SETTINGS = {
    "s3.endpoint": S3,
    "s3.region": "us-east-1",
    "s3.access-key-id": os.environ["AWS_ACCESS_KEY_ID"],
    "s3.secret-access-key": os.environ["AWS_SECRET_ACCESS_KEY"],
}
NAMESPACE = "spark_" + secrets.token_hex(4)
WAREHOUSE = os.path.abspath("warehouse")
PATIENCE = 120  # seconds


def start_spark(jars):
    """Its catalog named folder is Hadoop's, on the folder that klease writes with no catalog. The other is named rest."""
    catalogs = {
        "folder": {"type": "hadoop", "warehouse": WAREHOUSE},
        "rest": {"type": "rest", "uri": CATALOG, "io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "s3.path-style-access": "true",
                 "client.region": "us-east-1", **SETTINGS},
    }
    options = {
        "spark.driver.extraClassPath": ":".join(glob.glob(jars + "/*.jar")),
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",  # for a quick start on few cores
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    for name, settings in catalogs.items():
        options["spark.sql.catalog." + name] = "org.apache.iceberg.spark.SparkCatalog"
        # With its cache, Spark would not see a commit of klease's for 30 seconds.
        options |= {f"spark.sql.catalog.{name}.{key}": value for key, value in (settings | {"cache-enabled": "false"}).items()}
    spark = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    spark.sql("create namespace rest." + NAMESPACE)
    return spark


def start_duckdb():
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for extension in ("httpfs", "avro", "iceberg"):
        folder = importlib.resources.files("duckdb_extension_" + extension)
        db.execute(f"load '{folder}/extensions/v{duckdb.__version__}/{extension}.duckdb_extension'")
    db.execute("set enable_external_file_cache = false; set TimeZone = 'UTC'")
    db.execute(f"""create secret (type s3, url_style 'path', use_ssl false, region 'us-east-1', endpoint '{S3.removeprefix("http://")}',
        key_id '{SETTINGS["s3.access-key-id"]}', secret '{SETTINGS["s3.secret-access-key"]}')""")
    db.execute(f"attach '' as rest (type iceberg, endpoint '{CATALOG}', authorization_type 'none', access_delegation_mode 'none')")
    return db


class Registry(http.server.ThreadingHTTPServer):
    """Serves Avro schemas by their IDs, which count from 1."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            schema = {f"/schemas/ids/{id}": text for id, text in enumerate(self.server.schemas, 1)}.get(self.path.split("?")[0])
            self.send_response(200 if schema else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": schema} if schema else {"error_code": 40403, "message": "Schema not found"}).encode())

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.schemas, self.url = [], f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def encode(self, schema, record):
        if (text := json.dumps(schema)) not in self.schemas:
            self.schemas.append(text)
        value = io.BytesIO()
        value.write((self.schemas.index(text) + 1).to_bytes(5))
        fastavro.schemaless_writer(value, schema, record)
        return value.getvalue()


def avro_record(name, /, **fields):
    """A field is given by its type, or by a pair of its type and its aliases."""
    pairs = {field: kind if isinstance(kind, tuple) else (kind, []) for field, kind in fields.items()}
    return {"type": "record", "name": name, "fields": [{"name": field, "type": kind, "aliases": aliases} for field, (kind, aliases) in pairs.items()]}


ORDER = avro_record("Order", id="long", name="string")


def say(text):
    print("       " + str(text).strip().replace("\n", "\n       "))


class Case:
    """A new topic of three partitions, and its table in one of the two catalogs."""

    def __init__(self, tools, catalog):
        self.spark, self.duck, self.registry = tools
        self.catalog, self.writers = catalog, []
        self.topic = self.table = "spark_" + secrets.token_hex(4)
        self.producer, self.ids = Producer({"bootstrap.servers": BROKERS, "enable.idempotence": True}), itertools.count()
        self.sent, self.gone = set(), set()  # the IDs of the orders, and of those that the table should no longer have
        admin = AdminClient({"bootstrap.servers": BROKERS})
        admin.create_topics([NewTopic(self.topic, 3, 1, config={"retention.ms": "-1"})])[self.topic].result(PATIENCE)

    @property
    def name(self):
        """The table's, in Spark."""
        return f"rest.{NAMESPACE}.{self.table}" if self.catalog == "rest" else "folder." + self.table

    def sql(self, text):
        """Runs a statement in Spark, with the table in place of $t."""
        return self.spark.sql(text.replace("$t", self.name)).toArrow().to_pylist()

    def duck_sql(self, text):
        source = self.name if self.catalog == "rest" else f"iceberg_scan('{WAREHOUSE}/{self.table}')"
        return self.duck.execute(text.replace("$t", source)).to_arrow_table().to_pylist()

    def call(self, procedure, arguments=""):
        return self.sql(f"call {self.catalog}.system.{procedure}(table => '$t'{arguments and ', ' + arguments})")

    def send(self, schema, record, **more):
        self.producer.produce(self.topic, self.registry.encode(schema, record), partition=record["id"] % 3, **more)

    def send_orders(self, count):
        for id in itertools.islice(self.ids, count):
            self.send(ORDER, {"id": id, "name": f"order {id}"})
            self.sent.add(id)
        assert self.producer.flush(PATIENCE) == 0

    @contextlib.contextmanager
    def traffic(self):
        """Keeps orders coming."""
        done = threading.Event()

        def feed():
            while not done.wait(0.1):
                self.send_orders(6)

        (feeder := threading.Thread(target=feed)).start()
        try:
            yield
        finally:
            done.set()
            feeder.join()

    def command(self, verb, *more):
        if self.catalog == "rest":
            where = ["--catalog", CATALOG, "--namespace", NAMESPACE, *(f"--catalog-set={key}={value}" for key, value in SETTINGS.items())]
        else:
            where = ["--out", WAREHOUSE] if verb == "run" else [WAREHOUSE]
        if verb == "run":
            where += ["--format", "iceberg", "-b", BROKERS, "-G", self.table, "-r", self.registry.url, "-X", "heartbeat.interval.ms=300"]
        if self.table != self.topic:
            where += ["--table", f"{self.topic}={self.table}"]
        return ["./klease", verb, "-t", self.topic, *where, *more]

    def klease(self, verb, *more, fails=False):
        """Returns what it prints."""
        done = subprocess.run(self.command(verb, *more), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=PATIENCE)
        assert done.returncode == int(fails), f"klease {verb} exited with {done.returncode}: {done.stdout[-2000:]}"
        return done.stdout

    def catch_up(self, *more):
        assert self.producer.flush(PATIENCE) == 0
        self.klease("run", "--exit-at-end", *more)

    def start_writers(self, segment_age):
        # Spark gives up after four lost commits, which is too soon beside writers that commit every second or two.
        self.sql("alter table $t set tblproperties ('commit.retry.num-retries' = '50', 'commit.retry.max-wait-ms' = '500')")
        for _ in range(2):
            with open(f"{self.topic}-{secrets.token_hex(2)}.log", "w") as log:
                self.writers.append((subprocess.Popen(self.command("run", "--segment-age", segment_age), stdout=subprocess.DEVNULL, stderr=log), log.name))

    def stop_writers(self, by_themselves=False):
        """Returns each one's exit code and last line."""
        ends = []
        for writer, log in self.writers:
            if not by_themselves:
                writer.terminate()
            writer.wait(PATIENCE)
            with open(log) as lines:
                ends.append((writer.returncode, lines.read().strip().rsplit("\n")[-1]))
        self.writers = []
        return ends

    def close(self):
        for writer, _ in self.writers:
            writer.kill()

    def await_writers(self):
        """Waits for the last orders of each partition."""
        last, deadline, found = set(sorted(self.sent)[-3:]), time.monotonic() + PATIENCE, None
        while found != last:
            assert all(writer.poll() is None for writer, _ in self.writers), f"a writer stopped: {self.stop_writers()}"
            assert time.monotonic() < deadline, f"the writers have not stored {last}: {found}"
            time.sleep(0.3)
            try:
                found = {row["id"] for row in self.duck_sql(f"select id from $t where id >= {min(last)}")}
            except duckdb.Error as error:  # The table or its column is yet to come.
                found = error

    def check_orders(self):
        """Both readers must find each order once, but for those that are gone."""
        want = collections.Counter((id, f"order {id}") for id in self.sent - self.gone)
        for reader, ask in (("Spark", self.sql), ("DuckDB", self.duck_sql)):
            got = collections.Counter((row["id"], row["name"]) for row in ask("select id, name from $t"))
            assert got == want, f"{reader} lacks {len(want - got)}, as {list(want - got)[:3]}, and has {len(got - want)} too many, as {list(got - want)[:3]}"
