"""Quality control of prepared scans."""
