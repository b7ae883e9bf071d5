"""Point-in-time features for label rows."""
