"""What is known about each image, from folders, tables and file names."""
