"""What a row says of its true action. `protocol.py` says what each way of reading the record gives."""
