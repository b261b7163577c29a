"""States and views as numbers: encoding, the choice of columns and terms, and the sieve."""
