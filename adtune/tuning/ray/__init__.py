"""Running trials on Ray Tune. No other package imports Ray."""
