"""What Sayso does with the content of files: accepting them, scaling pictures, and serving them safely."""
