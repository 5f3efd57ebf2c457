"""A running search's metrics, for Prometheus and Grafana."""
