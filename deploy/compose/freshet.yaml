brokers: [kafka:9092]
pipeline: /etc/freshet/pipeline.sql
memory: 1GiB

# Other containers and published ports are beyond loopback, so there have to be users.
# Add tls before you publish these ports to a network.
sql_listen: :5454
http_listen: :8454
http_hosts: [freshet]
users:
  admin: {role: admin, password: {env: FRESHET_PASSWORD}}
  prometheus: {role: read_only, password: {env: METRICS_PASSWORD}}
