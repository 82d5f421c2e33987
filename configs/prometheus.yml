# Scrapes a Freshet on this machine, and evaluates its alerts:
#
#   prometheus --config.file configs/prometheus.yml
#
# The alert FreshetDown depends on the job's name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: freshet
    static_configs:
      - targets: ["127.0.0.1:8454"] # --http-listen; a host name must be in --http-hosts too

    # For a server with users and TLS. The role read_only is enough.
    # basic_auth: {username: prometheus, password_file: /run/secrets/freshet}
    # scheme: https
    # tls_config: {ca_file: /etc/freshet/ca.pem}

# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["127.0.0.1:9093"]}]
