"""The validated task file. Nothing here starts a JVM or imports a heavy library."""
