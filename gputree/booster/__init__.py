"""What the backends of boosting share: their seam, and the loop of those that work in batches."""
