global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: streamd
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # For a daemon that has a token:
    # authorization: { credentials_file: /etc/prometheus/streamd.token }
