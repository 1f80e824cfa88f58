"""A detector server for Frigate's `zmq` detector. Start it with `python -m graphkiln.frigate`."""
