"""Search, geometry, starts, schedules and the loops over epochs. The core does the rows."""
