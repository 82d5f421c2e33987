# Postgres -> Debezium -> Kafka -> Freshet, watched by Prometheus and Grafana.
# An example for one machine: see docs/install.md. Ports are published on loopback only.
name: freshet

services:
  postgres:
    image: postgres:16
    command: [postgres, -c, wal_level=logical]
    environment:
      POSTGRES_DB: shop
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?see docs/install.md}
    volumes:
      - ./postgres.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - postgres:/var/lib/postgresql/data
    healthcheck: # over TCP, which is closed until shop.sql has run
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # One broker cannot hold the three copies that transactions, and so sinks, want by default.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 20s
      retries: 20

  debezium:
    image: quay.io/debezium/connect:3.7.1.Final
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
    environment:
      BOOTSTRAP_SERVERS: kafka:9092
      GROUP_ID: debezium
      CONFIG_STORAGE_TOPIC: debezium.configs
      OFFSET_STORAGE_TOPIC: debezium.offsets
      STATUS_STORAGE_TOPIC: debezium.statuses
      # The connector's settings take the password from this variable.
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD}
      CONNECT_CONFIG_PROVIDERS: env
      CONNECT_CONFIG_PROVIDERS_ENV_CLASS: org.apache.kafka.common.config.provider.EnvVarConfigProvider

  # Tells Debezium what to capture, and exits. docs/debezium.md explains the settings.
  connector:
    image: curlimages/curl:8.11.1
    depends_on: [debezium]
    volumes:
      - ./debezium-postgres.json:/debezium-postgres.json:ro
    command:
      - --fail
      - --no-progress-meter
      - --retry
      - "60"
      - --retry-delay
      - "3"
      - --retry-all-errors
      - --output
      - /tmp/answer
      - --request
      - PUT
      - --json
      - "@/debezium-postgres.json"
      - http://debezium:8083/connectors/shop/config

  freshet:
    build: ../..
    command: [serve, --config, /etc/freshet/freshet.yaml]
    restart: on-failure
    stop_grace_period: 1m
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      # The password of the user admin, and the login of `docker compose exec freshet freshet sql`.
      FRESHET_USER: admin
      FRESHET_PASSWORD: ${ADMIN_PASSWORD}
      METRICS_PASSWORD: ${METRICS_PASSWORD:?see docs/install.md}
    ports: ["127.0.0.1:5454:5454", "127.0.0.1:8454:8454"]
    volumes:
      - ./freshet.yaml:/etc/freshet/freshet.yaml:ro
      - ./pipeline.sql:/etc/freshet/pipeline.sql:ro
      - freshet:/data

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [metrics_password]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../configs/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${ADMIN_PASSWORD}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/freshet.yml:ro
      - ../../configs/dashboard.json:/etc/grafana/dashboards/freshet.json:ro

secrets:
  metrics_password: {environment: METRICS_PASSWORD}

volumes:
  postgres:
  kafka:
  freshet:
  prometheus:
