"""What the Snakefile asks before any job starts. Nothing here imports a numerical library."""
