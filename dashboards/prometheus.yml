# Scrapes the searches that run on this machine:
#     prometheus --config.file=dashboards/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 5s

scrape_configs:
  - job_name: adtune
    static_configs:
      # A search takes the first free port of these, so the others show as down.
      - targets:
          - 127.0.0.1:9464
          - 127.0.0.1:9465
          - 127.0.0.1:9466
          - 127.0.0.1:9467
          - 127.0.0.1:9468
          - 127.0.0.1:9469
          - 127.0.0.1:9470
          - 127.0.0.1:9471
