"""Mine readable rules from a table and compile them for devices."""
