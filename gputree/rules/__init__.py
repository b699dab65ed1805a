"""Rule sets: made from a classic tree's paths, simplified, chosen, applied and shown."""
