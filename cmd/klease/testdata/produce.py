"""Produces one order in each encoding and each framing, with Confluent's serializers, and then a tombstone."""
import datetime as dt
import json
import sys

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2

brokers, url, user_info, avro_topic, protobuf_topic, json_topic = sys.argv[1:]
registry = SchemaRegistryClient({"url": url, "basic.auth.user.info": user_info})
at = dt.datetime(2026, 1, 31, 8, 0, 0, 123456, dt.timezone.utc)
order = {"id": 2**53 + 1, "note": "é😀", "state": "PAID", "customer": {"name": "Ada"},
         "items": [{"sku": "a", "price": 1.5}, {"sku": "b", "price": 0.1}], "codes": [3, 4], "tags": {"k": "v"}}


def referring(kind, schema, name, referred):
    registry.register_schema(name, Schema(json.dumps(referred), kind))
    return Schema(json.dumps(schema), kind, [SchemaReference(name, name, 1)])


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


avro = referring("AVRO", record(
    "shop.Order", id="long", at={"type": "long", "logicalType": "timestamp-micros"}, note=["null", "string"],
    state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}, customer="shop.Customer",
    items={"type": "array", "items": record("Item", sku="string", price="double")},
    codes={"type": "array", "items": "long"}, tags={"type": "map", "values": "string"},
), "shop.Customer", record("shop.Customer", name="string"))


def obj(**fields):
    return {"type": "object", "properties": {n: {"type": t} if isinstance(t, str) else t for n, t in fields.items()}}


json_schema = referring("JSON", {"title": "Order"} | obj(
    id="integer", at={"type": "string", "format": "date-time"}, note={"type": ["null", "string"]},
    state={"enum": ["NEW", "PAID"]}, customer={"$ref": "customer.json"},
    items={"type": "array", "items": obj(sku="string", price="number")},
    codes={"type": "array", "items": {"type": "integer"}}, tags={"type": "object", "additionalProperties": {"type": "string"}},
), "customer.json", obj(name="string"))

pool = descriptor_pool.Default()
for text in ["""
    name: "shop/customer.proto" package: "shop" syntax: "proto3"
    message_type { name: "Customer" field { name: "name" number: 1 type: TYPE_STRING } }""", """
    name: "shop/order.proto" package: "shop" syntax: "proto3" dependency: ["shop/customer.proto", "%s"]
    enum_type { name: "State" value { name: "NEW" number: 0 } value { name: "PAID" number: 1 } }
    message_type { name: "Item" field { name: "sku" number: 1 type: TYPE_STRING } field { name: "price" number: 2 type: TYPE_DOUBLE } }
    message_type {
      name: "Order"
      field { name: "id" number: 1 type: TYPE_INT64 }
      field { name: "at" number: 2 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
      field { name: "note" number: 3 type: TYPE_STRING }
      field { name: "state" number: 4 type: TYPE_ENUM type_name: ".shop.State" }
      field { name: "customer" number: 5 type: TYPE_MESSAGE type_name: ".shop.Customer" }
      field { name: "items" number: 6 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".shop.Item" }
      field { name: "codes" number: 7 label: LABEL_REPEATED type: TYPE_INT64 }
      field { name: "tags" number: 8 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: ".shop.Order.TagsEntry" }
      nested_type { name: "TagsEntry" options { map_entry: true }
        field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type: TYPE_STRING } }
    }""" % timestamp_pb2.DESCRIPTOR.name]:
    file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
    for message in file.message_type:
        for field in [*message.field, *(f for nested in message.nested_type for f in nested.field)]:
            field.label = field.label  # protoc always writes it
    pool.AddSerializedFile(file.SerializeToString())
Order = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def guid_in_value(payload, _, schema_id):
    return schema_id.guid_to_bytes() + payload


def id_in_header(payload, ctx, schema_id):
    ctx.headers.append(("__value_schema_id", schema_id.id_to_bytes()))
    return payload


producer = Producer({"bootstrap.servers": brokers})
for topic, make, value in [
    (avro_topic, lambda client, conf: AvroSerializer(client, avro, conf=conf), order | {"at": at}),
    (protobuf_topic, lambda client, conf: ProtobufSerializer(Order, client, conf=conf), Order(at=at, **order)),
    (json_topic, lambda client, conf: JSONSerializer(json_schema, client, conf=conf), order | {"at": at.isoformat()}),
]:
    # The first registers the schema. The others look it up, which gives its GUID.
    for framing in [None, header_schema_id_serializer, guid_in_value, id_in_header]:
        conf = {"schema.id.serializer": framing, "auto.register.schemas": False} if framing else {}
        client = SchemaRegistryClient({"url": url, "basic.auth.user.info": user_info})
        ctx = SerializationContext(topic, MessageField.VALUE, [])
        producer.produce(topic, make(client, conf)(value, ctx), partition=0, headers=ctx.headers)
    producer.produce(topic, None, partition=0)
assert producer.flush(30) == 0
