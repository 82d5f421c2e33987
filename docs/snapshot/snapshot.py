"""Replaces a table's rows with those of a JSON Lines file. Usage: snapshot.py BROKER TOPIC FILE"""
import json, sys, uuid
from confluent_kafka import Producer

broker, topic, path = sys.argv[1:]
producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
snapshot, rows = str(uuid.uuid4()), 0


def check(error, _):
    if error:
        sys.exit(error.str())


for line in filter(str.strip, open(path, encoding="utf-8")):
    producer.produce(topic, line, headers={"freshet-snapshot": snapshot}, on_delivery=check)
    rows += 1
    if rows % 10_000 == 0:
        producer.flush()
producer.flush()
for partition in producer.list_topics(topic).topics[topic].partitions:
    producer.produce(topic, json.dumps({"rows": rows}), partition=partition, headers={"freshet-snapshot-end": snapshot}, on_delivery=check)
producer.flush()
print(snapshot)
