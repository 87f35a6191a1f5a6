# ../datasources/prometheus.yml, with a login. docker-compose.auth.yml mounts this folder in its place.
apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    editable: false
    basicAuth: true
    basicAuthUser: grafana
    secureJsonData:
      basicAuthPassword: $__file{/secrets/grafana/password}
    jsonData:
      # Prometheus's scrape_interval, from which Grafana works out the window of a rate.
      timeInterval: 5s
