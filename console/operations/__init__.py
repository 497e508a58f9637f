"""What an operator does to the stored data: backups, moves, erasure, retention and key rotation."""
