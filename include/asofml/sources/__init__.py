"""From a user's files and tables to typed rows with clocks."""
