"""`unseen verify`: whether a results folder is what its receipts say, and whether two folders agree."""
