"""Running commands on this machine or on a cluster queue."""
