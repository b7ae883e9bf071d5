"""Label rows: what is predicted and when, and on which side of the split each falls."""
