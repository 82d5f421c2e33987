#!/bin/sh
# Replaces a table's rows with those of a JSON Lines file.
# Usage: snapshot.sh BROKER TOPIC FILE
set -eu
broker=$1 topic=$2 file=$3
id="$(date +%s)-$$"

partitions=$(kcat -L -b "$broker" -t "$topic" | sed -n 's/^ *partition \([0-9]*\),.*/\1/p')
[ -n "$partitions" ] || { echo "no topic $topic at $broker" >&2; exit 1; }

kcat -P -b "$broker" -t "$topic" -X enable.idempotence=true -H "freshet-snapshot=$id" -l "$file"
for partition in $partitions; do
	echo "{\"rows\": $(grep -c . "$file")}" |
		kcat -P -b "$broker" -t "$topic" -p "$partition" -H "freshet-snapshot-end=$id"
done
echo "$id"
