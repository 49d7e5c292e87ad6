"""What users would pick instead. Each peer is a program of its own."""
