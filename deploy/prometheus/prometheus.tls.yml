# prometheus.yml, scraping over TLS. docker-compose.tls.yml mounts it in its place.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

# The dashboards and alerts select by these four job names.
scrape_configs:
  - job_name: highwater-broker
    # For the series that name topics and groups. The file is empty until authentication is turned on.
    basic_auth: &login { username: metrics, password_file: /secrets/prometheus/metrics-password }
    scheme: https
    tls_config: { ca_file: /tls/ca.pem }
    static_configs:
      - targets: ['broker-1:9404', 'broker-2:9404', 'broker-3:9404']
    relabel_configs: &instance-without-port
      - source_labels: [__address__]
        regex: '(.+):\d+'
        target_label: instance

  - job_name: highwater-controller
    scheme: https
    tls_config: { ca_file: /tls/ca.pem }
    static_configs:
      - targets: ['controller-1:9404', 'controller-2:9404']
    relabel_configs: *instance-without-port

  - job_name: highwater-gateway
    scheme: https
    tls_config: { ca_file: /tls/ca.pem }
    static_configs:
      - targets: ['gateway:8080']
    relabel_configs: *instance-without-port

  - job_name: highwater-metrics
    basic_auth: *login
    scheme: https
    tls_config: { ca_file: /tls/ca.pem }
    static_configs:
      - targets: ['metrics:9308']
    relabel_configs: *instance-without-port
