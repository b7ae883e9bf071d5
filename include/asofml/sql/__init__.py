"""Small pieces of Spark SQL that every layer needs: names, users' expressions, clocks and errors."""
