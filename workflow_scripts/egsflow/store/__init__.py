"""What every stored directory shares: records and their versions, and who owns a file."""
