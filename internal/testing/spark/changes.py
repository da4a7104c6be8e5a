"""Spark changes a table that klease writes."""

import contextlib
import re
import time

from py4j.protocol import Py4JJavaError

from rig import say


def delete(case, mode, start):
    """Deletes every other order of a range, so that no file goes whole."""
    case.sql(f"alter table $t set tblproperties ('write.delete.mode' = '{mode}')")
    case.sql(f"delete from $t where id >= {start} and id < {start + 40} and id % 2 = 0")
    case.gone |= set(range(start, start + 40, 2))
    return case.sql("select count(*) as delete_files from $t.delete_files")


def rewrite_manifests(case):
    """Spark gives up, with no harm done, if a writer has meanwhile merged one of the manifests."""
    for tries in range(1, 11):
        try:
            return case.call("rewrite_manifests"), f"on try {tries}"
        except Py4JJavaError as error:
            assert "could not be found in the latest snapshot" in str(error), error
    raise AssertionError("the writers never let rewrite_manifests through")


def upkeep(case):
    case.send_orders(300)
    case.catch_up("--segment-rows", "20")
    case.start_writers("3s")
    steps = {
        "merge-on-read DELETE in klease's files": lambda: delete(case, "merge-on-read", 0),
        "klease compact": lambda: case.klease("compact"),
        "copy-on-write DELETE": lambda: delete(case, "copy-on-write", 100),
        "rewrite_manifests": lambda: rewrite_manifests(case),
        "rewrite_data_files": lambda: case.call("rewrite_data_files", "options => map('rewrite-all', 'true')"),
        "merge-on-read DELETE in Spark's files": lambda: delete(case, "merge-on-read", 200),
        "klease compact again": lambda: case.klease("compact"),
        "expire_snapshots": lambda: case.call("expire_snapshots", f"retain_last => 1, older_than => timestamp '{time.strftime('%F %T')}'"),
        "klease compact after that": lambda: case.klease("compact"),
    }
    for name, step in steps.items():
        with case.traffic():
            time.sleep(2)  # The writers then commit during the step.
            say(f"{name}: {step()}")
        case.await_writers()
        case.check_orders()
        case.klease("verify")
    assert [code for code, _ in case.stop_writers()] == [0, 0]

    # With no writer running, klease's last snapshot itself expires.
    case.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
    delete(case, "copy-on-write", 250)
    case.call("rewrite_manifests")
    case.call("expire_snapshots", "retain_last => 1, older_than => timestamp '2999-01-01'")
    case.send_orders(30)
    case.catch_up()
    case.check_orders()
    say("klease verify: " + case.klease("verify"))


def roll_back(case, snapshot):
    case.call("rollback_to_snapshot", f"snapshot_id => {snapshot}")


def replace(case, snapshot):
    case.sql(f"create or replace table $t using iceberg partitioned by (days(kafka_timestamp)) as select * from $t version as of {snapshot}")


def restore(case, error):
    named = re.search(r"make snapshot (\d+) the current one", error)
    assert named, "the error names no snapshot"
    case.call("set_current_snapshot", f"snapshot_id => {named[1]}")


def accept(case, error):
    assert "unset its property klease.snapshot" in error
    ends = {}
    for row in case.sql("show tblproperties $t"):
        if row["key"].startswith("klease.partition."):
            ends[int(row["key"].rsplit(".")[-1])] = int(re.search(r'"end":(\d+)', row["value"])[1])
    case.gone = {id for id in case.sent if id >= 30 and id // 3 < ends[id % 3]}
    assert case.gone
    case.sql("alter table $t unset tblproperties ('klease.snapshot')")


def start_again(case, error):
    assert "empty it and unset all its properties that start with klease." in error
    case.sql("truncate table $t")
    keys = [repr(row["key"]) for row in case.sql("show tblproperties $t") if row["key"].startswith("klease.")]
    case.sql(f"alter table $t unset tblproperties ({', '.join(keys)})")


def use_another(case, error):
    assert "use a new table" in error
    case.table += "_new"


def stopped_by(harm, way):
    def check(case):
        case.send_orders(30)
        case.catch_up()
        [first] = case.sql("select snapshot_id from $t.refs")
        case.start_writers("1s")
        case.send_orders(30)
        case.await_writers()
        # The REST catalog refuses a replace that two commits have overtaken, so the writers are idle during that one.
        with contextlib.nullcontext() if harm is replace and case.catalog == "rest" else case.traffic():
            harm(case, first["snapshot_id"])
        with case.traffic():
            ends = case.stop_writers(by_themselves=True)
        assert all(code == 1 and "rolled back or replaced" in error for code, error in ends), ends
        if way is restore:
            say(ends[0][1])
            say("klease verify: " + case.klease("verify", fails=True))
        assert "rolled back or replaced" in case.klease("run", "--exit-at-end", fails=True)
        assert "rolled back or replaced" in case.klease("compact", fails=True)
        assert sorted(row["id"] for row in case.sql("select id from $t")) == list(range(30)), "a writer went on"

        way(case, ends[0][1])
        case.catch_up()
        case.check_orders()
        if way is not use_another:
            case.klease("compact")
            case.klease("verify")
            case.check_orders()

    return check


def made_by_spark(columns, layout=""):
    def check(case):
        case.sql(f"create table $t ({columns}) using iceberg {layout}")
        case.sql("insert into $t (id, name) values (-1, 'order -1')")
        case.sent.add(-1)
        case.send_orders(60)
        case.catch_up("--segment-rows", "10")
        case.check_orders()
        say(case.klease("compact") + case.klease("verify"))
        case.check_orders()

    return check


def laid_out_otherwise(case):
    case.sql("create table $t (id bigint, name string) using iceberg partitioned by (bucket(4, id))")
    case.send_orders(3)
    error = case.klease("run", "--exit-at-end", fails=True).strip().rsplit("\n")[-1]
    say(error)
    assert "bucket" in error and not case.sql("select * from $t")
