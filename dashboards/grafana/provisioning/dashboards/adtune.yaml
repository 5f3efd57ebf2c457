apiVersion: 1
providers:
  - name: adtune
    type: file
    options:
      path: $ADTUNE_GRAFANA/dashboards
