"""What ID3, C4.5 and C5.0 do around the grower: prune, winnow, boost and weigh costs."""
