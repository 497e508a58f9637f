"""What checkpoints save: the airline conversations under seeded faults, with Sayso and without."""
