"""lshdb inside other programs."""
