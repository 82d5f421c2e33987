# Settings for `freshet serve --config configs/freshet.yaml`, at their defaults.
# Flags beat FRESHET_* variables, which beat this file.

data_dir: ./freshet-data

# With no brokers, Freshet starts its embedded broker on kafka_listen.
brokers: [] # [kafka-1:9092, kafka-2:9092]
kafka_listen: 127.0.0.1:9092

# Neither port asks for a password, so keep them on a trusted network.
sql_listen: 127.0.0.1:5454
http_listen: 127.0.0.1:8454

memory: 2GiB

# A SQL file, or a directory of them, to apply at start.
pipeline: "" # configs/shop.sql

log_level: info # debug, info, warn or error
log_format: text # or json

# Serve Go's profiles at http_listen, under /debug/pprof/.
pprof: false
