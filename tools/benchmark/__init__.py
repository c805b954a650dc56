"""ESPnet1 and this toolkit, timed in turn through their command lines."""
