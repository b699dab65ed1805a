"""Models in files that hold no pickle. docs/files.md describes the format."""
