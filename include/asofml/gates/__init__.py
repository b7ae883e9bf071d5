"""The checks between stages. They share no code with the engine or the training that they check."""
