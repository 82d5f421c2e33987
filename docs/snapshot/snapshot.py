"""Replaces a table's rows with those of a JSON Lines file.

Usage: snapshot.py BROKER TOPIC FILE
"""

import json
import sys
import uuid

from confluent_kafka import KafkaError, Message, Producer


def check(error: KafkaError | None, _: Message) -> None:
    if error is not None:
        sys.exit(error.str())


def send_snapshot(broker: str, topic: str, path: str) -> str:
    producer = Producer({"bootstrap.servers": broker, "enable.idempotence": True})
    partitions = producer.list_topics(topic, timeout=30).topics[topic].partitions
    if not partitions:
        sys.exit(f"no topic {topic} at {broker}")

    snapshot, rows = str(uuid.uuid4()), 0
    with open(path, "rb") as file:
        for line in filter(bytes.strip, file):
            producer.produce(
                topic, line, headers={"freshet-snapshot": snapshot}, on_delivery=check
            )
            rows += 1
            if rows % 10_000 == 0:
                producer.flush()
    producer.flush()

    for partition in partitions:
        producer.produce(
            topic,
            json.dumps({"rows": rows}),
            partition=partition,
            headers={"freshet-snapshot-end": snapshot},
            on_delivery=check,
        )
    producer.flush()
    return snapshot


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(send_snapshot(*sys.argv[1:]))
