# streamd, Prometheus and Grafana on one Linux host. See docs/operations.md.
# They share the host's network and listen on its loopback only, so nothing is open to other machines.
name: streamd

x-confined: &confined
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  streamd:
    <<: *confined
    build: { context: .., dockerfile: deploy/Containerfile }
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 90s
    volumes:
      - ./streamd.toml:/etc/streamd/streamd.toml:ro
      - kernels:/var/cache/streamd

  prometheus:
    <<: *confined
    image: docker.io/prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: docker.io/grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD for the user admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamd.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/streamd.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/streamd.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/streamd.json:ro
      - grafana:/var/lib/grafana

volumes:
  kernels:
  prometheus:
  grafana:
